# @package _global_
# imgcls train experiment=spirals_polar
defaults:
  - override /model: polar_net
  - override /data: spirals

data: {task: binary, batch_size: 49}
optimizer: {weight_decay: 0.0}
metric: loss
trainer: {max_epochs: 250, precision: 32-true}
