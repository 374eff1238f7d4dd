# Search for good settings with Optuna. A key that you type is held fixed.
#
#   imgcls tune data=folder data.root=photos trials=20
#   imgcls tune data=folder data.root=photos +space.mixing.mixup=[0,0.2] ~space.augment
#   imgcls tune resume=runs/NAME trials=40

defaults:
  - train
  - _self_

trials: 20 # how many settings to try; the first trial uses the defaults
prune: true # true stops a trial that scores below the median after a third of its epochs
space: # what to vary: give any key or group of train a list of choices, or a range
  lr_factor: {low: 0.1, high: 5.0, log: true} # a range on a log scale; it multiplies each model's own learning rate
  optimizer:
    lr: null # a range of absolute rates, which then takes the place of lr_factor
    weight_decay: {low: 1e-4, high: 0.2, log: true} # another such range
  augment: [light, strong] # a list of choices from a group
