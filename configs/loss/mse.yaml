# The mean squared error.
_target_: torch.nn.MSELoss
tasks: [regression] # the tasks that this loss can be used for
