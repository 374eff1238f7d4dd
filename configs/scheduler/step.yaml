# The learning rate is cut every few epochs.
_target_: torch.optim.lr_scheduler.StepLR
step_size: 4 # how many epochs lie between two cuts
gamma: 0.1 # each cut multiplies the learning rate by this
