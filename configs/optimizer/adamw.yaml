_target_: torch.optim.AdamW
lr: ${model.adamw_lr} # a number, or find
weight_decay: 0.01 # never on norms and biases
fused: auto # one kernel for all parameters, unless gradients are clipped
