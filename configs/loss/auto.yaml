_target_: auto # by the task: label_smoothing, bce for binary and multilabel, l1 for regression
class_weights: null # balanced, or a number for each class
