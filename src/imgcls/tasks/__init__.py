"""The kinds of target, and what passes between the data and the model."""
