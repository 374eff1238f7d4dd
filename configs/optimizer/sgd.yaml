# Stochastic gradient descent with momentum.
_target_: torch.optim.SGD
lr: 0.01 # the learning rate; find measures one with a short range test
momentum: 0.9 # the momentum; 0 gives plain gradient descent
nesterov: false # true uses Nesterov momentum
weight_decay: 1e-4 # the weight decay, which is not applied to normalisation layers and biases
fused: auto # auto updates all parameters in one fast kernel, unless gradients are clipped or in fp16
