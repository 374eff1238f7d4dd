# @package _global_
# Trains on the same two batches again and again. A sound model learns to get all of their images right.
defaults:
  - override /augment: none

data: {shuffle: once}
trainer: {max_epochs: 30, limit_train_batches: 2, limit_val_batches: 1, limit_test_batches: 1}
