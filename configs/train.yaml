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
  - module: default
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
metric_mode: null # max or min, where metric names a val_NAME that your own module logs
metric_floor: null # an epoch that scores worse than this is never kept as the best
checkpoint_minutes: 10 # how often last.ckpt is also written within an epoch; null is only when the run is stopped
score_test: true # score the test split, once, with the best checkpoint
compile: false # torch.compile the network
mixing:
  mixup: 0.0 # mixup's alpha, such as 0.2; 0 is off
  cutmix: 0.0 # CutMix's alpha, such as 1.0; 0 is off
  probability: 1.0 # that a batch is mixed
report: # report.html and plots/; ~report writes neither
  _target_: imgcls.analysis.report.write_report
queue: # for the jobs of a grid, crossval or tune
  jobs: auto # how many run at once; auto is one a GPU, or one
  gpus: auto # the indices of the GPUs to use; auto is all
  cluster: null # slurm submits the jobs through submitit; local tries that here
  submitit: # its parameters; add others, such as +queue.submitit.slurm_partition=gpu
    timeout_min: 1440 # a job that reaches it saves, is requeued, and resumes
    gpus_per_node: 1 # for each job
    cpus_per_task: 4 # likewise
