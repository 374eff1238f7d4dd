# @package _global_
# imgcls train experiment=coffee_leaf data.table=dataset.csv data.images=leaf
# For the coffee leaves of Esgario, Krohling and Ventura (github.com/esgario/lara2018).
defaults:
  - override /model: resnet18
  - override /data: csv

data: {label_column: predominant_stress, image_size: [128, 256]}
model: {frozen: [conv1, bn1]}
augment: {vertical_flip: true, min_area: 0.85, colour: 0.1}
optimizer: {lr: 3e-3, weight_decay: 0.05}
trainer: {max_epochs: 28}
