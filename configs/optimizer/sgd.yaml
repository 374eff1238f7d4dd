_target_: torch.optim.SGD
lr: 0.01 # a number, or find
momentum: 0.9 # 0 is plain gradient descent
nesterov: false # look ahead along the momentum
weight_decay: 1e-4 # never on norms and biases
fused: auto # one kernel for all parameters, unless gradients are clipped or in fp16
