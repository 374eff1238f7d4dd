# Trains on one GPU.
defaults: [default]

accelerator: gpu # the command stops if there is no usable GPU
