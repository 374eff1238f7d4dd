"""All the guessing: which columns hold ids, labels and groups, which folders are splits, and what to advise."""
