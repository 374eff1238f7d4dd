"""What keeps the runs and programs of earlier releases working. New code needs none of it."""
