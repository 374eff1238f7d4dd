# @package _global_
# imgcls train experiment=spirals_short
defaults:
  - override /model: short_net
  - override /data: spirals

data: {task: binary, batch_size: 16}
metric: loss
trainer: {max_epochs: 200, precision: 32-true}
