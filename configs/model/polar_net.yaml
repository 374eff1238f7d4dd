# For points (x, y), which it first turns into polar coordinates.
_target_: imgcls.models.nets.points.PolarNet
hidden: 64 # units a layer
adamw_lr: 1e-1 # measured on the spirals
