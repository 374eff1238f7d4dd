# Put runs side by side, and say whether their scores differ by more than noise.
#
#   imgcls compare runs=[runs/A,runs/B]

runs: null # a list of runs, cross-validations or grids; each is compared with the first
metric: auto # the score to compare; auto is the one that chose the first run's best epoch
run_dir: null # the folder to write to; by default it is a new folder in runs/
