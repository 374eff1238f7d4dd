_target_: torch.nn.L1Loss
tasks: [regression] # that it fits
