_target_: torch.optim.Adam
lr: 1e-3 # a number, or find
weight_decay: 0.0 # never on norms and biases
fused: auto # one kernel for all parameters, unless gradients are clipped
