# @package _global_
# imgcls train experiment=fashion_best data.root=IDX_FOLDER
defaults:
  - override /model: small_cnn
  - override /data: fashion_mnist

data: {batch_size: 128, val_fraction: 0}
model:
  widths: [32, 32, 64, 64, 128, 128]
  pool: [false, true, false, true, false, true]
  hidden: [256]
  dropout: 0.2
augment: {min_area: 1.0, max_aspect: 1.0, shift: 0.05} # whole-pixel shifts and flips
optimizer: {lr: 4e-3, weight_decay: 0.05}
trainer: {max_epochs: 14}
