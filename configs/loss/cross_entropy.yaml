# Plain cross-entropy.
_target_: torch.nn.CrossEntropyLoss
class_weights: null # balanced gives rare classes more weight; or give a list with a weight for each class
tasks: [multiclass, ordinal] # the tasks that this loss can be used for
