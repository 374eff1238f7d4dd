# Runs DDP in two processes on the CPU, so that you can try it without GPUs.
defaults: [default]

accelerator: cpu # the CPU is used even if there is a GPU
strategy: ddp # gradients are averaged over the processes
devices: 2 # the number of processes
