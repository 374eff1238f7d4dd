"""Scores: metrics, scored predictions, their intervals, and what to make of them."""
