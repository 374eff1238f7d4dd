_target_: imgcls.models.nets.points.ShortNet
hidden: 24 # units a layer
adamw_lr: 2e-2 # measured on the spirals
