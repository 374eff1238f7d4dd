# For points (x, y), with shortcuts between its layers.
_target_: imgcls.models.nets.points.ShortNet
hidden: 64 # units a layer
adamw_lr: 3e-2 # measured on the spirals
