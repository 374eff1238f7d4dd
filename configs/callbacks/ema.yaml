# Keeps an exponential moving average of the weights, and validates and saves that average.
ema:
  _target_: imgcls.training.ema.Ema
  decay: 0.999 # the share of the average that each step keeps; it starts lower, so a short run forgets its start
