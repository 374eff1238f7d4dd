# LeNet-5: two convolutions with pooling, and one hidden layer.
_target_: imgcls.models.nets.small.ConvNet
widths: [20, 50] # the filters of each convolution
kernel: 5 # its side
padding: 0 # pixels on each edge
pool: true # 2×2 max pooling after a convolution: one answer, or a list
global_pool: false # average over positions in place of flattening
hidden: [500] # the width of each hidden linear layer
activation: relu # relu, tanh, gelu, silu or sigmoid
batch_norm: false # before each activation
dropout: 0.0 # after each hidden linear layer: one rate, or a list
channels_last: true # faster convolutions
