# Logs for TensorBoard. Open it with `tensorboard --logdir runs`.
_target_: pytorch_lightning.loggers.TensorBoardLogger
name: tensorboard # the logger's folder within the run's folder
version: "" # an empty version stops Lightning from adding a numbered subfolder
default_hp_metric: false # false lets the HParams view show the run's best scores
