# Score a model on labelled images.
#
#   imgcls evaluate checkpoint=runs/NAME            on the run's own test or validation split
#   imgcls evaluate checkpoint=runs/NAME data=folder data.root=other_photos

defaults:
  - _self_
  - base/data
  - trainer: default
  - model: null # these two are here only for the built-in data sets to override
  - augment: null
  - data: null

checkpoint: null # a file, a run, a cross-validation, or a list of these to average
weights: null # a number for each entry of that list; equal by default
tta: false # average over the flips that the model was trained with
run_dir: null # where to write; by default a new folder in runs/
seed: 26 # of the split, where data.fold or data.val_fraction asks for one
