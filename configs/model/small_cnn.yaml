# Three convolutions with batch norm, for small images. It is the default for the built-in digits.
_target_: imgcls.models.nets.small.ConvNet
widths: [32, 64, 128] # the filters of each convolution
kernel: 3 # its side
padding: 1 # pixels on each edge
pool: true # 2×2 max pooling after a convolution: one answer, or a list
global_pool: false # average over positions in place of flattening
hidden: [128] # the width of each hidden linear layer
activation: relu # relu, tanh, gelu, silu or sigmoid
batch_norm: true # before each activation
dropout: 0.0 # after each hidden linear layer: one rate, or a list
channels_last: true # faster convolutions
adamw_lr: 3e-3 # measured on the digits and Fashion-MNIST
