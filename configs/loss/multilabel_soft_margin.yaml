_target_: torch.nn.MultiLabelSoftMarginLoss
class_weights: null # balanced, or a number for each class
tasks: [multiclass, binary, multilabel] # that it fits
