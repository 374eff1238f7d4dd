# @package _global_
# imgcls train experiment=coffee_leaf_dinov2 data.table=dataset.csv data.images=leaf
# The leaves of Esgario, Krohling and Ventura: github.com/esgario/lara2018
defaults:
  - override /model: dinov2_small
  - override /data: csv

data: {label_column: predominant_stress, image_size: [112, 224], batch_size: 16}
model: {tune_top: 4}
trainer: {max_epochs: 4}
