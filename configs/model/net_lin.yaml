# A linear model of the pixels.
_target_: imgcls.models.nets.small.Mlp
hidden: [] # the width of each hidden layer
activation: relu # relu, tanh, gelu, silu or sigmoid
batch_norm: false # before each activation
dropout: 0.0 # after each hidden layer: one rate, or a list
