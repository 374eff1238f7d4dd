seed: 26
run_dir: /tmp/example-jpeg/run
note: null
resume: null
trust: false
init_from: null
metric: accuracy
metric_mode: max
metric_floor: null
checkpoint_minutes: 10
score_test: true
check_predict: true
compile: false
cuda_graph: false
tf32: false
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
  class_order: null
  classes_as_typed: false
  encoding: utf-8
  on_bad_image: error
  on_lost_content: error
  val_fraction: 0.2
  folds: 5
  fold: null
  split_seed: 26
  group_column: auto
  group_duplicates: true
  image_size:
  - 8
  - 8
  channels: 3
  resize: stretch
  normalize: data
  value_range: null
  bands: []
  can_flip: false
  batch_size: 4
  num_workers: 0
  on_device: false
  cache: auto
  shuffle: true
  balance: false
  _target_: imgcls.data.folder.FolderDataModule
  root: /tmp/example-jpeg/photos
  class_depth: auto
  label_pattern: null
  val_table: null
  test_table: null
model:
  pretrained: false
  head_only: false
  frozen: []
  tune_top: null
  fit_head: false
  cache_frozen: false
  adamw_lr: 0.003
  head_lr_scale: 1
  layer_decay: 1.0
  channels_last: true
  _target_: imgcls.models.nets.small.ConvNet
  widths:
  - 4
  - 4
  kernel: 3
  padding: 1
  pool: true
  global_pool: false
  hidden: []
  activation: relu
  batch_norm: true
  dropout: 0.0
callbacks:
  checkpoints:
    _target_: imgcls.training.checkpoints.Checkpoints
    floor: null
  progress:
    _target_: imgcls.training.progress.Progress
  ema:
    _target_: imgcls.training.ema.Ema
    decay: 0.999
module:
  _target_: imgcls.models.module.ClassifierModule
loss:
  _target_: torch.nn.CrossEntropyLoss
  label_smoothing: 0.1
  class_weights: null
  tasks:
  - multiclass
  - ordinal
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.003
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
  horizontal_flip: false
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
  benchmark: false
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
logger: {}
record:
  format_version: 3
  package: imgcls
  command: train
  arguments:
  - data=folder
  - data.root=photos
  - model=small_cnn
  - model.widths=[4,4]
  - model.hidden=[]
  - data.image_size=8
  - data.batch_size=4
  - trainer=cpu
  - trainer.max_epochs=2
  - trainer.precision=32-true
  - callbacks=ema
  - logger=none
  - run_dir=run
  - ~report
  grid_arguments: null
  folder: /tmp/example-jpeg
  choices:
    local: default
    data: folder
    model: small_cnn
    logger: none
    trainer: cpu
    augment: light
    scheduler: linear
    optimizer: adamw
    loss: label_smoothing
    module: default
    callbacks: ema
  from_environment: []
