# Write a run's report.html and plots again.
#
#   imgcls report run=runs/NAME

run: null # the folder of a finished train, crossval, auto or evaluate
first_suspect: 1 # a page holds 500 suspect labels; 501 shows the next 500
