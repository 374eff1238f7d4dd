# For data.targets: the mean of the columns' own losses, each as a share of that of a model which knows nothing.
_target_: imgcls.models.losses.TargetsLoss
weights: null # how much some of the columns count, as in '{severity:2}'; the others count 1
losses: null # another loss for some of the columns, as in '{kind:focal}'
class_weights: null # balanced, for every column with classes; or for some of them, as in '{kind:balanced,grade:[1,2,4]}'
tasks: [targets] # the tasks that this loss can be used for
