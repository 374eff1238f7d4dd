# Train a model, and score it.
#
#   imgcls train                                    the built-in digits
#   imgcls train data=folder data.root=photos
#   imgcls train data=csv data.table=train.csv data.images=train_images model=resnet50 trainer=ddp
#   imgcls train trainer.max_epochs=20 optimizer.lr=1e-3 callbacks=[ema,early_stopping]
#   imgcls train -m optimizer.lr=1e-3,3e-3 seed=1,2     a grid
#   imgcls train resume=runs/NAME

defaults: # a later entry overrides an earlier one, and the command line overrides them all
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

seed: 26 # the seed of every random choice; null draws a seed and records it in the run's config
run_dir: null # the folder to write to; by default it is a new folder in runs/
note: null # any text of yours, which is saved in the run's README
resume: null # the folder of a stopped run, grid or cross-validation that should carry on
trust: false # true lets resume= build all that the config of someone else's run names
init_from: null # a checkpoint file or a run; the new run starts from its weights
metric: auto # the score that picks the best epoch, such as loss; auto is accuracy, macro_f1 or mae, to suit the task
metric_mode: null # max or min; it is needed only if metric names a val_NAME that your own module logs
metric_floor: null # an epoch that scores worse than this is never kept as the best
checkpoint_minutes: 10 # how often last.ckpt is saved within an epoch; with null, only when the run is stopped
score_test: true # true scores the test split once, at the end, with the best checkpoint
check_predict: true # true ends with an error if predicting a few files does not give what was scored
compile: false # true compiles the network with torch.compile
cuda_graph: auto # true replays the training step as a CUDA graph wherever that is safe; auto is true on a CUDA GPU
tf32: false # true lets recent NVIDIA cards round fp32 products to TF32, which speeds up trainer.precision=32-true
mixing:
  mixup: 0.0 # the alpha of mixup, which blends pairs of images; 0.2 is usual, and 0 turns it off
  cutmix: 0.0 # the alpha of CutMix, which pastes part of one image into another; 1.0 is usual, and 0 turns it off
  probability: 1.0 # the probability that a batch is mixed
report: # writes report.html and plots/ at the end; ~report on the command line turns that off
  _target_: imgcls.analysis.report.write_report
queue: # runs the jobs of a grid, of crossval and of tune
  jobs: auto # how many jobs run at once; auto is one for each GPU, or one on a CPU
  gpus: auto # the indices of the GPUs to use, such as [0,1]; auto uses them all
  cluster: null # slurm submits the jobs to a cluster through submitit; local tries submitit on this machine
  submitit: # the parameters of submitit; add others as in +queue.submitit.slurm_partition=gpu
    timeout_min: 1440 # a job's time limit in minutes; a job that reaches it is saved, requeued and resumed
    gpus_per_node: 1 # how many GPUs each job gets
    cpus_per_task: 4 # how many CPU cores each job gets
