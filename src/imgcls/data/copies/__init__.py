"""Finds copies and look-alikes, and keeps them on one side of a split."""
