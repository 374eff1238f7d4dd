# The two-spirals problem, for polar_net and short_net.
defaults:
  - override /model@_global_.model: polar_net
  - override /augment@_global_.augment: none

_target_: imgcls.data.spirals.SpiralsDataModule
image_size: 1 # a point travels as one pixel…
channels: 2 # …whose channels are x and y
normalize: none # coordinates stay as they are
group_duplicates: false # only pictures have copies
batch_size: 97 # two steps an epoch
