defaults: [default]

accelerator: cpu # even where there is a GPU
