# @package _global_
# imgcls train experiment=coffee_leaf_targets data.table=dataset.csv data.images=leaf
# One model for the disease and its severity, on the coffee leaves of Esgario, Krohling and Ventura.
defaults: [coffee_leaf]

data:
  label_column: null
  targets: {predominant_stress: multiclass, severity: ordinal}
