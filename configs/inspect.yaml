# Show a network's layers, the memory that it needs, and how long training will take.
#
#   imgcls inspect model=resnet50 data=folder data.root=photos

defaults:
  - train
  - _self_

depth: 3 # how many levels of modules to list
