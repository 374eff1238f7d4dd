# One hidden layer, and no convolution.
_target_: imgcls.models.nets.small.Mlp
hidden: [50] # the width of each hidden layer
activation: tanh # relu, tanh, gelu, silu or sigmoid
batch_norm: false # before each activation
dropout: 0.0 # after each hidden layer: one rate, or a list
