# The mean absolute error.
_target_: torch.nn.L1Loss
tasks: [regression] # the tasks that this loss can be used for
