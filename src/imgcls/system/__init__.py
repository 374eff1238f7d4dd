"""The machine that we run on: its files, console, hardware and processes."""
