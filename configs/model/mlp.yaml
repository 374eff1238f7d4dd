# Two hidden layers with dropout, and no convolution.
_target_: imgcls.models.nets.small.Mlp
hidden: [64, 32] # the width of each hidden layer
activation: relu # relu, tanh, gelu, silu or sigmoid
batch_norm: false # before each activation
dropout: [0.5, 0.0] # after each hidden layer: one rate, or a list
