# @package _global_
# imgcls crossval experiment=leaf_disease data.table=train.csv data.images=train_images
# A Kaggle recipe for a GPU. Not measured.
defaults:
  - override /augment: kaggle
  - override /model: efficientnet_b4
  - override /data: csv

data: {image_size: 512, batch_size: 8, folds: 5}
optimizer: {lr: 1e-4}
