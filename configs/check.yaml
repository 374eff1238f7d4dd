# Find what is wrong with the data, and train nothing.
#
#   imgcls check data=folder data.root=photos
#   imgcls check data=csv data.table=train.csv data.images=train_images augment=strong

defaults:
  - train
  - _self_

data:
  cache: none # check keeps no decoded images by default; disk builds the cache that training will then use
