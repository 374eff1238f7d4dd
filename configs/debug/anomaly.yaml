# @package _global_
# Names the operation whose gradient is NaN. This makes training slow.
trainer: {max_epochs: 1, detect_anomaly: true}
