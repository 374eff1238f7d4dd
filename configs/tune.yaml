# Search for good settings with Optuna. A key that you type is held fixed.
#
#   imgcls tune data=folder data.root=photos trials=20
#   imgcls tune data=folder data.root=photos +space.mixing.mixup=[0,0.2] ~space.augment
#   imgcls tune resume=runs/NAME trials=40

defaults:
  - train
  - _self_

trials: 20 # how many settings to try; the first is the untuned recipe
prune: true # stop a trial that is below the median after a third of its epochs
space: # any key or group of `train`: a list of choices, or a range
  optimizer:
    lr: {low: 1e-4, high: 2e-2, log: true} # drawn on a log scale
    weight_decay: {low: 1e-4, high: 0.2, log: true} # likewise
  augment: [light, strong] # a group's choices
