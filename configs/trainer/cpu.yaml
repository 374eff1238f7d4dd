# Trains on the CPU.
defaults: [default]

accelerator: cpu # the CPU is used even if there is a GPU
