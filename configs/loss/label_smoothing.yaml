_target_: torch.nn.CrossEntropyLoss
label_smoothing: 0.1 # the share of each target that is spread over all classes
class_weights: null # balanced, or a number for each class
tasks: [multiclass] # that it fits
