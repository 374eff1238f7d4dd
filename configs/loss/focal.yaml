_target_: imgcls.models.losses.FocalLoss
gamma: 2.0 # 0 is plain cross-entropy
class_weights: null # balanced, or a number for each class
tasks: [multiclass, binary, multilabel] # that it fits
