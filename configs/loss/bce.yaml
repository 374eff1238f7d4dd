# Binary cross-entropy, which treats each output as a yes-or-no answer of its own.
_target_: imgcls.models.losses.BinaryCrossEntropy
class_weights: null # balanced gives rare classes more weight; or give a list with a weight for each class
tasks: [multiclass, binary, multilabel] # the tasks that this loss can be used for
