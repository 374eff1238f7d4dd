# For ordered grades: a binary cross-entropy for each step between two grades.
_target_: imgcls.models.losses.OrdinalLoss
class_weights: null # balanced gives rare classes more weight; or give a list with a weight for each class
tasks: [ordinal] # the tasks that this loss can be used for
