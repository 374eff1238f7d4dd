# PyTorch's own form of binary cross-entropy for several labels.
_target_: torch.nn.MultiLabelSoftMarginLoss
class_weights: null # balanced gives rare classes more weight; or give a list with a weight for each class
tasks: [multiclass, binary, multilabel] # the tasks that this loss can be used for
