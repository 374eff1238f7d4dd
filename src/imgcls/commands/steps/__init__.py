"""The longer steps of the commands, and those that several of them share."""
