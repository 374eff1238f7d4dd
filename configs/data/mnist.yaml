# MNIST, from its four IDX files.
defaults:
  - override /model@_global_.model: small_cnn

_target_: imgcls.data.idx.IdxDataModule
dataset: MNIST # torchvision's name, for the download
root: null # where the IDX files are, or go; by default the cache folder
classes: ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"] # by label number
image_size: 28 # as stored
channels: 1 # grey
can_flip: false # whether a mirrored image keeps its class
group_duplicates: false # the published split stays as it is
