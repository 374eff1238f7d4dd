"""Decoded images, and what networks computed from them, kept in memory or on disk. data/store/cache.py opens one."""
