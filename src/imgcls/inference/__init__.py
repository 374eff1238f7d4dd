"""Using a checkpoint. Nothing here imports Lightning."""
