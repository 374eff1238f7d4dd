# A process for each GPU.
defaults: [default]

accelerator: gpu # refused where there is none
strategy: ddp # gradients are averaged over the processes
devices: auto # all of them
sync_batchnorm: true # as if the GPUs were one large batch
