# @package _global_
# imgcls train experiment=lenet5
defaults:
  - override /loss: cross_entropy
  - override /optimizer: sgd
  - override /scheduler: none
  - override /augment: none
  - override /model: lenet5
  - override /data: mnist

data: {batch_size: 64}
optimizer: {lr: 0.01, momentum: 0.5, weight_decay: 0.0}
