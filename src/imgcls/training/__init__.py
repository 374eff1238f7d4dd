"""What surrounds the Trainer: callbacks, the run folder, final scores."""
