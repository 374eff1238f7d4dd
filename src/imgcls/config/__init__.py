"""Composes, stores and migrates configs, and builds a run from one. With commands/, all that knows Hydra."""
