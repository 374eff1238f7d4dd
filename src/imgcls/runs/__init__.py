"""A run's folder, and what it records."""

from .folder import FORMAT_VERSION, RunFolder, new_run

__all__ = ["FORMAT_VERSION", "RunFolder", "new_run"]
