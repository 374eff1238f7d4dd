# Cross-entropy with softened targets, which keeps the model from growing too confident.
_target_: torch.nn.CrossEntropyLoss
label_smoothing: 0.1 # the share of each target that is spread over all classes
class_weights: null # balanced gives rare classes more weight; or give a list with a weight for each class
tasks: [multiclass, ordinal] # the tasks that this loss can be used for
