"""What the commands that run several jobs share."""
