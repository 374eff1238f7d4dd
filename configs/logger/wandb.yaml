_target_: pytorch_lightning.loggers.WandbLogger
project: imgcls # in Weights & Biases
offline: true # `wandb sync` uploads it later; false needs a login
