# Trains on all the GPUs with DistributedDataParallel, which runs one process for each.
defaults: [default]

accelerator: gpu # the command stops if there is no usable GPU
strategy: ddp # gradients are averaged over the processes
devices: auto # auto uses all the GPUs
sync_batchnorm: true # batch norm acts as if the GPUs held one large batch
