# @package _global_
# Prints each module's output and gradient for one batch, and names the first layer that gives a NaN.
callbacks:
  trace: {_target_: imgcls.analysis.debugging.Trace}
trainer: {max_epochs: 1, limit_train_batches: 1, limit_val_batches: 1, limit_test_batches: 1}
