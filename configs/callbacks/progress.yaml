# Shows the progress of training. It is on in every run, and ~callbacks.progress turns it off.
progress:
  _target_: imgcls.training.progress.Progress
