# @package _global_
# Learns from good images alone, and calls an image unusual if a part of it is unlike all of them.
#
#   imgcls train data=folder data.root=parts model=good_only model.normal=good
defaults:
  - override /augment: none

model:
  _target_: imgcls.models.nets.patch_memory.PatchMemory
  normal: auto # the class of the good images; auto is the only class that trains. Any others are only scored
  false_alarms: 0.05 # the share of new good images that may be called unusual
  patches: 20000 # how many patches of good images the model keeps, which bounds its size and its time
  timm_backbone: vit_small_patch14_dinov2.lvd142m # a vision transformer, which stays frozen
  pretrained: true # or a weights file
  head_only: true # no layer is trained
  cache_frozen: false # each image passes only once
module:
  _target_: imgcls.models.good_only.GoodOnlyModule
data:
  normal: ${model.normal} # the data lets only this class train
  image_size: 224 # a defect should fill about a patch of 14 pixels
trainer:
  max_epochs: 1 # one pass fills the memory
  precision: 32-true # the threshold must be set in the precision of predict
cuda_graph: false # there is no step to replay
