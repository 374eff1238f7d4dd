# @package _global_
# Each module's output and gradient for one batch, and the first layer to give a NaN.
callbacks:
  trace: {_target_: imgcls.analysis.debugging.Trace}
trainer: {max_epochs: 1, limit_train_batches: 1, limit_val_batches: 1, limit_test_batches: 1}
