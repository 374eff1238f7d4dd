# One device, the best present. These are Lightning's Trainer arguments; add rarer ones with +.
_target_: pytorch_lightning.Trainer
accelerator: auto # cpu, gpu or auto
devices: 1 # a count, or GPU indices such as [0,2]
strategy: auto # ddp, or our own dp
num_nodes: 1 # machines
max_epochs: 10 # passes over the training images
precision: auto # 32-true, bf16-mixed or 16-mixed; auto is the fastest that the device has
accumulate_grad_batches: 1 # batches to a step
gradient_clip_val: null # the largest norm of the gradient
sync_batchnorm: false # batch-norm statistics over all GPUs
deterministic: false # repeatable GPU kernels, which are slower; a CPU run always repeats
benchmark: null # true lets cuDNN time its kernels first
limit_train_batches: null # batches an epoch, or a share of them
limit_val_batches: null # likewise
limit_test_batches: null # batches of the final scoring
