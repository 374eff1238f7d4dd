seed: 26
run_dir: /tmp/example/run
note: null
resume: null
init_from: null
metric: accuracy
metric_mode: max
metric_floor: null
checkpoint_minutes: 10
score_test: true
compile: false
mixing:
  mixup: 0.0
  cutmix: 0.0
  probability: 1.0
queue:
  jobs: auto
  gpus: auto
  cluster: null
  submitit:
    timeout_min: 1440
    gpus_per_node: 1
    cpus_per_task: 4
data:
  task: multiclass
  exclude: null
  extra: null
  corrections: null
  drop_classes: []
  merge_classes: null
  encoding: utf-8
  on_bad_image: error
  val_fraction: 0.2
  folds: 5
  fold: null
  split_seed: 1
  group_duplicates: true
  image_size:
  - 8
  - 8
  channels: 3
  resize: stretch
  normalize: data
  value_range: null
  bands: []
  can_flip: true
  batch_size: 8
  num_workers: 0
  cache: auto
  shuffle: true
  balance: false
  _target_: imgcls.data.folder.FolderDataModule
  root: /tmp/example/photos
  class_depth: 1
  label_pattern: null
model:
  pretrained: false
  head_only: false
  frozen: []
  tune_top: null
  fit_head: false
  cache_frozen: false
  adamw_lr: 0.001
  head_lr_scale: 1
  channels_last: false
  _target_: imgcls.models.nets.small.Mlp
  hidden: []
  activation: relu
  batch_norm: false
  dropout: 0.0
callbacks:
  checkpoints:
    _target_: imgcls.training.checkpoints.Checkpoints
    floor: null
  progress:
    _target_: imgcls.training.progress.Progress
module:
  _target_: imgcls.models.module.ClassifierModule
loss:
  _target_: torch.nn.CrossEntropyLoss
  label_smoothing: 0.1
  class_weights: null
  tasks:
  - multiclass
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.03
  weight_decay: 0.01
  fused: true
scheduler:
  _target_: imgcls.models.schedules.linear
  warmup: 0.2
augment:
  _target_: imgcls.data.augment.DeviceAugmentation
  min_area: 0.77
  max_aspect: 1.15
  shift: 0.0
  horizontal_flip: true
  vertical_flip: false
  rotation: 0.0
  colour: 0.0
  erasing: 0.0
trainer:
  _target_: pytorch_lightning.Trainer
  accelerator: cpu
  devices: 1
  strategy: auto
  num_nodes: 1
  max_epochs: 2
  precision: 32-true
  accumulate_grad_batches: 1
  gradient_clip_val: null
  sync_batchnorm: false
  deterministic: false
  benchmark: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
logger: {}
record:
  format_version: 2
  package: imgcls
  command: train
  arguments:
  - data=folder
  - data.root=photos
  - data.split_seed=1
  - model=net_lin
  - data.image_size=8
  - data.batch_size=8
  - trainer=cpu
  - trainer.max_epochs=2
  - trainer.precision=32-true
  - optimizer.lr=0.03
  - logger=none
  - ~report
  - run_dir=run
  grid_arguments: null
  folder: /tmp/example
  choices:
    local: default
    data: folder
    model: net_lin
    logger: none
    trainer: cpu
    augment: light
    scheduler: linear
    optimizer: adamw
    loss: label_smoothing
    module: default
