# @package _global_
# A vision transformer that was trained on ImageNet-21k, with the recipe of dinov2_small, whose rate is not measured for it.
defaults: [dinov2_small]

model:
  name: vit_base_patch16_224.orig_in21k_ft_in1k # timm's name for google/vit-base-patch16-224, under Apache-2.0
