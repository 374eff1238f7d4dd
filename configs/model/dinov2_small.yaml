# @package _global_
# A self-supervised vision transformer: the most accurate choice for photos, with a few hundred images a class.
defaults:
  - timm@model
  - override /augment: none

model:
  name: vit_small_patch14_dinov2.lvd142m # timm's name for facebook/dinov2-small, under Apache-2.0
  image_size: 224 # the default of data.image_size
  global_pool: token+avg # the class token beside the mean of the patches
  fit_head: true # first the head
  tune_top: 3 # and then the last three blocks of twelve
  adamw_lr: 1e-4 # measured; with tune_top=null, use 2e-5
  head_lr_scale: 1 # the head is fitted already
trainer:
  max_epochs: 3 # enough for a few thousand everyday photos
