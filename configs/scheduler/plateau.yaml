# The learning rate is cut whenever the validation score has stopped improving.
_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
mode: max # leave this at max, because the run's metric is negated if lower is better
patience: 2 # how many epochs may pass without a gain before the rate is cut
factor: 0.3 # each cut multiplies the learning rate by this
