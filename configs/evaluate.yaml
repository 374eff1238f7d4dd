# Score a model on labelled images.
#
#   imgcls evaluate checkpoint=runs/NAME            on the run's own test or validation split
#   imgcls evaluate checkpoint=runs/NAME data=folder data.root=other_photos

defaults:
  - _self_
  - base/data
  - trainer: default
  - model: null # model and augment are here only because the built-in data sets override them
  - augment: null
  - data: null

checkpoint: null # a checkpoint file, a run, a cross-validation, or a list of these to average
weights: null # how much each entry of that list counts; by default equally, and auto fits that to their held-out images
tta: false # true averages the predictions over the flips that the model was trained with
run_dir: null # the folder to write to; by default it is a new folder in runs/
seed: 26 # the seed of the random split, if data.fold or data.val_fraction asks for one
report: # writes report.html and plots/; ~report on the command line turns that off
  _target_: imgcls.analysis.report.write_report
