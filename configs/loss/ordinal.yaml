# For ordered grades: a binary cross-entropy for each step between two grades.
_target_: imgcls.models.losses.OrdinalLoss
tasks: [ordinal] # the tasks that this loss can be used for
