# @package _global_
# Four times the work of dinov2_small, with the same recipe, which is not measured for it.
defaults: [dinov2_small]

model:
  name: vit_base_patch14_dinov2.lvd142m # timm's name for facebook/dinov2-base, under Apache-2.0
