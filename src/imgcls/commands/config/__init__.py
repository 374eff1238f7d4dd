"""From the command line, or from a run's folder, to a config."""
