# @package _global_
# imgcls train experiment=fashion_net data.root=IDX_FOLDER
defaults:
  - override /loss: cross_entropy
  - override /optimizer: adam
  - override /scheduler: none
  - override /augment: none
  - override /model: fashion_net
  - override /data: fashion_mnist

data: {batch_size: 100, val_fraction: 0, normalize: none}
optimizer: {lr: 0.01}
trainer: {max_epochs: 10, precision: 32-true}
