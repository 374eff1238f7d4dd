"""Many runs at once: the job queue, cross-validation, grids, tuning and comparison. Training needs none of it."""
