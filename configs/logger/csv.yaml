# Writes the logged values to a CSV file.
_target_: pytorch_lightning.loggers.CSVLogger
name: csv # the logger's folder within the run's folder
