"""What keeps the runs and programs of earlier releases working. No new run imports it, and new code should not."""
