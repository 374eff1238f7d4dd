"""From files to rows of text, and back. Nothing here imports torch."""
