# On in every run; ~callbacks.progress removes it.
progress:
  _target_: imgcls.training.progress.Progress
