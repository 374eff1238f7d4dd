# Trains on all the GPUs with DataParallel, which needs only one process and so works in a notebook.
# With fewer than two GPUs it uses one device.
defaults: [default]

strategy: dp # each batch is split over the GPUs
devices: auto # auto uses all the GPUs
