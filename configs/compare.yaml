# Put runs side by side, and say whether their scores differ by more than noise.
#
#   imgcls compare runs=[runs/A,runs/B]

runs: null # runs, cross-validations or grids; each is set against the first
metric: auto # by default the one that chose the first run's best epoch
run_dir: null # where to write; by default a new folder in runs/
