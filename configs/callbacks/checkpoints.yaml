# Saves best.ckpt and last.ckpt. It is on in every run.
checkpoints:
  _target_: imgcls.training.checkpoints.Checkpoints
  floor: ${metric_floor} # an epoch that scores worse than this is never kept as the best
