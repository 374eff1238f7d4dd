early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  patience: 3 # epochs without a gain before the run stops
  min_delta: 0.0 # the least that counts as a gain
  monitor: val_score # `metric`, signed so that more is better
  mode: max # so always this
  check_on_train_epoch_end: true # when the score is logged
  strict: false # an epoch without validation is passed over
