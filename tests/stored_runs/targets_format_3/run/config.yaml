seed: 26
run_dir: /tmp/example/run
note: null
resume: null
trust: false
init_from: null
metric: mean_score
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
report:
  _target_: imgcls.analysis.report.write_report
queue:
  jobs: auto
  gpus: auto
  cluster: null
  submitit:
    timeout_min: 1440
    gpus_per_node: 1
    cpus_per_task: 4
data:
  task: targets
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
  can_flip: true
  batch_size: 4
  num_workers: 0
  on_device: false
  cache: auto
  shuffle: true
  balance: false
  _target_: imgcls.data.csv.CsvDataModule
  table: /tmp/example/pets.csv
  val_table: null
  test_table: null
  images: /tmp/example/pets
  id_column: null
  label_column: null
  targets:
    kind: binary
    step: ordinal
    size: regression
  input_columns: site
  uncertain: null
  votes: false
  sheet: null
  split_column: auto
  keep_columns: []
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
module:
  _target_: imgcls.models.module.ClassifierModule
loss:
  _target_: imgcls.models.losses.TargetsLoss
  weights: null
  losses: null
  tasks:
  - targets
  class_weights: null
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
  - data=csv
  - data.table=pets.csv
  - data.images=pets
  - data.targets={kind:binary,step:ordinal,size:regression}
  - data.input_columns=site
  - model=small_cnn
  - model.widths=[4,4]
  - model.hidden=[]
  - data.image_size=8
  - data.batch_size=4
  - trainer=cpu
  - trainer.max_epochs=2
  - trainer.precision=32-true
  - logger=none
  - run_dir=run
  grid_arguments: null
  folder: /tmp/example
  choices:
    local: default
    data: csv
    model: small_cnn
    logger: none
    trainer: cpu
    augment: light
    scheduler: linear
    optimizer: adamw
    loss: targets
    module: default
  from_environment: []
