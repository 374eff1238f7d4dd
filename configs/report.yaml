# Write a run's report.html and plots again.
#
#   imgcls report run=runs/NAME

run: null # a finished run or cross-validation
