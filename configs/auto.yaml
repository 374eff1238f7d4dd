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
refit: true # true lets the final model learn from the validation images too, where the time allows
cross_validate: auto # true trains each tuned candidate on every fold; auto does so if all of them then fit in the time
# The candidates are tried in this order. Each gets the largest side, and then the most epochs, that fit in its time.
#   recipe  keys of `imgcls train`. A key that you type yourself is held fixed
#   sides   the sides of a square of the same area as the images, which keep their own proportions
#   epochs  the fewest and the most. With none, the network stays frozen, and a head is fitted to it in one pass
#   share   of time_limit, which it may take at first; the first model may take more. What is left goes to larger runs
#   after   the head of the same family. The family whose head did best is tuned first, and one far behind is not
candidates: # add one of your own here, or remove one with ~candidates.NAME
  convnext_tiny_head:
    recipe: [model=convnext_tiny, model.global_pool=layers]
    sides: [96, 112, 128, 144, 160, 176, 192, 208, 224]
    share: 0.15
  dinov2_small_head:
    recipe: [model=dinov2_small, model.global_pool=layers]
    sides: [112, 126, 140, 154, 168, 182, 196, 224]
    share: 0.1
  dinov2_small_6_blocks:
    recipe: [model=dinov2_small, model.tune_top=6, augment=mirror, data.batch_size=16]
    sides: [154, 168, 196, 224]
    epochs: [4, 8]
    share: 0.7
    after: dinov2_small_head
  dinov2_small_3_blocks:
    recipe: [model=dinov2_small]
    sides: [154, 168, 196, 224]
    epochs: [3, 3]
    share: 0.7
    after: dinov2_small_head
  convnext_tiny:
    recipe: [model=convnext_tiny]
    sides: [160, 192, 224, 320]
    epochs: [5, 12]
    share: 0.5
    after: convnext_tiny_head
  efficientnetv2_s_head:
    recipe: [model=efficientnetv2_s, model.global_pool=layers]
    sides: [128, 160, 176, 192, 208, 224]
    share: 0.5
  dinov2_base:
    recipe: [model=dinov2_base, model.tune_top=null, model.layer_decay=0.8, optimizer.lr=5e-5, augment=strong]
    sides: [224, 336]
    epochs: [6, 15]
    share: 0.7
