_target_: torch.optim.lr_scheduler.StepLR
step_size: 4 # epochs between cuts
gamma: 0.1 # what each cut multiplies the rate by
