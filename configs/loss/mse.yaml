_target_: torch.nn.MSELoss
tasks: [regression] # that it fits
