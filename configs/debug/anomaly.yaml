# @package _global_
# Names the operation whose gradient is NaN. Slow.
trainer: {max_epochs: 1, detect_anomaly: true}
