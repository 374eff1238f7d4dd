# @package _global_
# ConvNeXt-Tiny, trained on ImageNet-22k: the steadiest recipe over many kinds of image, and one for a GPU.
defaults:
  - timm@model
  - override /augment: strong

model:
  name: convnext_tiny.fb_in22k # timm's network and weights
  fit_head: true # first the head, and then all layers
  adamw_lr: 1e-4 # measured
  head_lr_scale: 1 # the head is fitted already
trainer:
  max_epochs: 8 # measured
