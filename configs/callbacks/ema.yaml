ema:
  _target_: imgcls.training.ema.Ema
  decay: 0.999 # a step; lower at first, so that a short run forgets its start
