# Chooses label_smoothing for multiclass, bce for binary and multilabel, l1 for regression, and ordinal or targets for those.
_target_: auto # it is replaced once the task is known
class_weights: null # balanced gives rare classes more weight; or give a list with a weight for each class
