_target_: pytorch_lightning.loggers.TensorBoardLogger
name: tensorboard # its folder in the run's
version: "" # with no numbered folder below
default_hp_metric: false # the HParams view shows the best scores instead
