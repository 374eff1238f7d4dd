"""Decoded images, and what networks computed from them, kept in memory or on disk. data/cache.py opens one."""
