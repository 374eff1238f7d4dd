# For trying DDP without GPUs.
defaults: [default]

accelerator: cpu # even where there is a GPU
strategy: ddp # gradients are averaged over the processes
devices: 2 # processes
