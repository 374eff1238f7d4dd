# @package _global_
# Says whether loading or computing is the bottleneck.
callbacks:
  profile: {_target_: imgcls.analysis.debugging.Profile}
trainer: {max_epochs: 1, limit_train_batches: 30, limit_val_batches: 1, limit_test_batches: 1}
