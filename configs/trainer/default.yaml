# Trains on the best single device. The keys are arguments of Lightning's Trainer, and +trainer.NAME adds any other.
_target_: pytorch_lightning.Trainer
accelerator: auto # cpu or gpu; auto takes a GPU if there is one
devices: 1 # how many devices to use, or a list of GPU indices such as [0,2]
strategy: auto # how several devices share the work: ddp, or this project's own dp
num_nodes: 1 # how many machines train together
max_epochs: 10 # how many times training passes over all the training images
precision: auto # 32-true, bf16-mixed or 16-mixed; auto is the fastest that the device has
accumulate_grad_batches: 1 # how many batches' gradients are added up for each step of the optimiser
gradient_clip_val: null # a gradient whose norm is larger than this is scaled down to it
sync_batchnorm: false # true computes batch-norm statistics over all the GPUs together
deterministic: false # true makes a GPU run exactly repeatable, and slower; a CPU run is always repeatable
benchmark: auto # true lets cuDNN time its kernels and use the fastest; auto does so in a run of 2,000 steps or more
limit_train_batches: null # use only this many training batches in an epoch, or this share of them
limit_val_batches: null # the same limit for the validation batches
limit_test_batches: null # the same limit for the batches of the final scoring
