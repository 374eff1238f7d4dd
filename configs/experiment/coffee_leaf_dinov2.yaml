# @package _global_
# imgcls train experiment=coffee_leaf_dinov2 data.table=dataset.csv data.images=leaf
# For the coffee leaves of Esgario, Krohling and Ventura (github.com/esgario/lara2018).
defaults:
  - override /model: dinov2_small
  - override /data: csv
  - override /augment: mirror

data: {label_column: predominant_stress, image_size: [126, 252], batch_size: 16}
model: {tune_top: 6}
augment: {vertical_flip: true}
trainer: {max_epochs: 6}
