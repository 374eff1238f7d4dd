# Keeps an exponential moving average of the weights, and validates and saves that average.
ema:
  _target_: imgcls.training.ema.Ema
  decay: 0.999 # how much of the old average each step keeps; it is lower at first, so early weights fade quickly
