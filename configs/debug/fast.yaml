# @package _global_
# Runs one batch each of training, validation and testing, to show that the whole run works.
trainer: {max_epochs: 1, limit_train_batches: 1, limit_val_batches: 1, limit_test_batches: 1}
