_target_: imgcls.models.schedules.cosine
warmup: 0.2 # the share of the steps in which the rate rises; it then falls to 0
