"""Looking at data and models: checks, plots, heat maps and reports. Training needs none of it."""
