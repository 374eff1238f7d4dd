_target_: pytorch_lightning.loggers.CSVLogger
name: csv # its folder in the run's
