# Adam, with no weight decay by default.
_target_: torch.optim.Adam
lr: 1e-3 # the learning rate; find measures one with a short range test
weight_decay: 0.0 # the weight decay, which is not applied to normalisation layers and biases
fused: auto # auto updates all parameters in one fast kernel, unless gradients are clipped
