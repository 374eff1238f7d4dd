# @package model
pretrained: false # true downloads pretrained weights, false starts from random ones, and a path loads that file
head_only: false # true trains only the output layer, which is called the head
frozen: [] # the layers that are not trained; it is ignored if the weights start random
tune_top: null # train only the head and this many of the last blocks; it is ignored if the weights start random
fit_head: false # true fits the head as a linear probe before the first epoch, unless the weights start random
cache_frozen: auto # true runs the frozen layers once and keeps their output; auto does so under augment=none or mirror
adamw_lr: 1e-3 # the learning rate that suits this model, which optimizer=adamw takes as its default
head_lr_scale: 1 # a new head's learning rate is this many times the rest's, unless the weights start random
layer_decay: 1.0 # each block's learning rate is this share of the rate of the block above it, such as 0.8
channels_last: false # true makes convolutions faster, but Tensor.view may then fail on their output
