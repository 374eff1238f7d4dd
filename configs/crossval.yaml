# Train a model for each fold, pool their out-of-fold predictions, and rank suspect labels.
#
#   imgcls crossval data=folder data.root=photos data.folds=5
#   imgcls crossval -m data=folder data.root=photos model=resnet18,dinov2_small
#   imgcls crossval resume=runs/NAME

defaults:
  - train
  - _self_
