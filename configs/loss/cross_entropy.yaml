_target_: torch.nn.CrossEntropyLoss
class_weights: null # balanced, or a number for each class
tasks: [multiclass] # that it fits
