"""From files to batches. Nothing here knows about networks."""
