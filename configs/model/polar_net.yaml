_target_: imgcls.models.nets.points.PolarNet
hidden: 16 # units a layer
adamw_lr: 2e-2 # measured on the spirals
