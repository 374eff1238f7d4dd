# Find the best model that the time allows: try several recipes, and blend the best.
#
#   imgcls auto data=folder data.root=photos time_limit=10m
#   imgcls auto data=csv data.table=train.csv time_limit=1h max_models=1
#   imgcls auto resume=runs/NAME time_limit=2h

defaults:
  - train
  - _self_

time_limit: 10m # for the whole command, as 90s, 10m, 2h or seconds; on a resume, it includes the time that is spent
max_models: 4 # how many models the blend may have; 1 gives one model
cross_validate: auto # true trains each candidate on every fold; auto does so if all of them then fit in the time
# The candidates are tried in this order. Each gets the largest side, and then the most epochs, that fit in its time.
#   recipe  keys of `imgcls train`. A key that you type yourself is held fixed
#   sides   the sides of a square of the same area as the images, which keep their own proportions
#   epochs  the fewest and the most
#   share   of time_limit, which it may take at first. Whatever time is left at the end goes to larger runs
#   after   a cheap candidate of the same family. The families whose cheap candidates did best are tuned first
candidates: # add one of your own here, or remove one with ~candidates.NAME
  convnext_tiny_head:
    recipe: [model=convnext_tiny, model.head_only=true, augment=none]
    sides: [96, 128, 160, 192, 224]
    epochs: [1, 1]
    share: 0.16
  dinov2_small_head:
    recipe: [model=dinov2_small, model.head_only=true]
    sides: [112, 140, 168, 196, 224]
    epochs: [1, 1]
    share: 0.1
  dinov2_small_6_blocks:
    recipe: [model=dinov2_small, model.tune_top=6, augment=mirror, data.batch_size=16]
    sides: [154, 168, 196, 224]
    epochs: [4, 8]
    share: 0.7
    after: dinov2_small_head
  dinov2_small_3_blocks:
    recipe: [model=dinov2_small, data.batch_size=16]
    sides: [126, 140, 154, 168, 196, 224]
    epochs: [3, 4]
    share: 0.7
    after: dinov2_small_head
  convnext_tiny:
    recipe: [model=convnext_tiny]
    sides: [160, 192, 224, 320]
    epochs: [5, 12]
    share: 0.5
    after: convnext_tiny_head
  efficientnet_b0:
    recipe: [model=efficientnet_b0]
    sides: [160, 224, 320]
    epochs: [8, 20]
    share: 0.3
  dinov2_base:
    recipe: [model=dinov2_base, model.tune_top=null, model.layer_decay=0.8, optimizer.lr=5e-5, augment=strong]
    sides: [224, 336]
    epochs: [6, 15]
    share: 0.7
  mobilenetv3:
    recipe: [model=mobilenetv3]
    sides: [96, 128, 160, 224]
    epochs: [4, 15]
    share: 0.3
  mobilenetv3_head:
    recipe: [model=mobilenetv3, model.head_only=true, model.fit_head=true, augment=none]
    sides: [64, 96, 128, 160, 224]
    epochs: [1, 1]
    share: 0.1
