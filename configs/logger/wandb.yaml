# Logs to Weights & Biases, by default offline.
_target_: pytorch_lightning.loggers.WandbLogger
project: imgcls # the name of the project in Weights & Biases
offline: true # true logs to files that `wandb sync` can upload later; false needs a login
