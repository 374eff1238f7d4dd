# @package _global_
# imgcls train experiment=spirals_polar
defaults:
  - override /model: polar_net
  - override /data: spirals

data: {task: binary, batch_size: 16}
metric: loss
trainer: {max_epochs: 200, precision: 32-true}
