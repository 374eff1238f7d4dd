# Two convolutions without pooling, and one hidden layer.
_target_: imgcls.models.nets.small.ConvNet
widths: [32, 64] # the filters of each convolution
kernel: 3 # its side
padding: 0 # pixels on each edge
pool: false # 2×2 max pooling after a convolution: one answer, or a list
global_pool: false # average over positions in place of flattening
hidden: [200] # the width of each hidden linear layer
activation: relu # relu, tanh, gelu, silu or sigmoid
batch_norm: false # before each activation
dropout: 0.0 # after each hidden linear layer: one rate, or a list
channels_last: true # faster convolutions
