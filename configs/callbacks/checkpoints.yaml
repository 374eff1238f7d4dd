# On in every run.
checkpoints:
  _target_: imgcls.training.checkpoints.Checkpoints
  floor: ${metric_floor} # an epoch that scores worse is never the best
