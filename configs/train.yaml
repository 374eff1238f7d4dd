# Train a model, and score it.
#
#   imgcls train                                    the built-in digits
#   imgcls train data=folder data.root=photos
#   imgcls train data=csv data.table=train.csv data.images=train_images model=resnet50 trainer=ddp
#   imgcls train trainer.max_epochs=20 optimizer.lr=1e-3 callbacks=[ema,early_stopping]
#   imgcls train -m optimizer.lr=1e-3,3e-3 seed=1,2     a grid
#   imgcls train resume=runs/NAME

defaults: # a later entry beats an earlier one, and the command line beats them all
  - _self_
  - base/data
  - base/model
  - callbacks/checkpoints
  - callbacks/progress
  - callbacks: null
  - loss: auto
  - optimizer: adamw
  - scheduler: linear
  - augment: light
  - trainer: default
  - logger: tensorboard
  - model: resnet18
  - data: digits
  - optional local: default
  - experiment: null
  - debug: null

seed: 26 # null draws one, and records it
run_dir: null # where to write; by default a new folder in runs/
note: null # free text for the run's README
resume: null # a stopped run, grid or cross-validation to carry on
init_from: null # a checkpoint or run whose weights to start from
metric: auto # picks the best epoch: accuracy, balanced_accuracy, macro_f1, auroc, quadratic_kappa, mean_ap, mae, loss…
metric_floor: null # an epoch that scores worse than this is never kept as the best
compile: false # torch.compile the network
mixing:
  mixup: 0.0 # mixup's alpha, such as 0.2; 0 is off
  cutmix: 0.0 # CutMix's alpha, such as 1.0; 0 is off
  probability: 1.0 # that a batch is mixed
