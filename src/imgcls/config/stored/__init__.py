"""The config.yaml of a run: writing it, and reading, migrating and resuming it."""
