# Stops training when the validation score no longer improves.
early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  patience: 3 # the run stops after this many epochs without a gain
  min_delta: 0.0 # the smallest rise of the score that counts as a gain
  monitor: val_score # this is the run's metric, negated if lower is better
  mode: max # leave this at max, because a higher val_score is always better
  check_on_train_epoch_end: true # the score is checked at the end of the epoch, where it is logged
  strict: false # false skips the check in an epoch that had no validation
