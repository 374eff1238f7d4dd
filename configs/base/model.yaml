# @package model
pretrained: false # true downloads timm's weights; or a weights file
head_only: false # train the output layer alone
frozen: [] # layers whose starting weights stay as they are; emptied for random weights
tune_top: null # train only the head and this many of the last blocks; ignored for random weights
fit_head: false # before the first epoch, fit the head to the untouched features; ignored for random weights
cache_frozen: auto # run the frozen layers once and keep their output; auto does so under augment=none or mirror
adamw_lr: 1e-3 # the default of optimizer.lr under AdamW
head_lr_scale: 1 # a new head's rate, as a multiple; set to 1 for random weights
channels_last: false # faster convolutions, but Tensor.view may fail on their output
