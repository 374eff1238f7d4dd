_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
mode: max # it is given `metric`, signed so that more is better
patience: 2 # epochs without a gain before a cut
factor: 0.3 # what each cut multiplies the rate by
