# AdamW, at the learning rate that the model's file names.
_target_: torch.optim.AdamW
lr: ${model.adamw_lr} # the learning rate; find measures one with a short range test
weight_decay: 0.01 # the weight decay, which is not applied to normalisation layers and biases
fused: auto # auto updates all parameters in one fast kernel, unless gradients are clipped
