"""A run's folder, and what it records."""
