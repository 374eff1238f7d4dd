"""From prepared data to batches: their order, their loaders, and their way to the device."""
