# Focal loss, a cross-entropy in which the images that are already easy count less.
_target_: imgcls.models.losses.FocalLoss
gamma: 2.0 # the higher it is, the less the easy images count; 0 gives plain cross-entropy
class_weights: null # balanced gives rare classes more weight; or give a list with a weight for each class
tasks: [multiclass, binary, ordinal, multilabel] # the tasks that this loss can be used for
