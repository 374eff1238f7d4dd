# Fashion-MNIST, from its four IDX files.
defaults:
  - override /model@_global_.model: small_cnn

_target_: imgcls.data.idx.IdxDataModule
dataset: FashionMNIST # torchvision's name, for the download
root: null # where the IDX files are, or go; by default the cache folder
classes: [T-shirt/top, Trouser, Pullover, Dress, Coat, Sandal, Shirt, Sneaker, Bag, Ankle boot] # by label number
image_size: 28 # as stored
channels: 1 # grey
can_flip: true # whether a mirrored image keeps its class
group_duplicates: false # the published split stays as it is
