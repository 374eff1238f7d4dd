# The learning rate rises during a warm-up, and then falls to 0 along a cosine.
_target_: imgcls.models.schedules.cosine
warmup: 0.2 # the share of all steps during which the learning rate rises
