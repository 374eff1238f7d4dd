# DataParallel: one process, so it works in a notebook. With fewer than two GPUs it uses one device.
defaults: [default]

strategy: dp # each batch is split over the GPUs
devices: auto # all of them
