defaults: [default]

accelerator: gpu # refused where there is none
