"""`imgcls auto`: which candidate to run next, and how to blend those that are done."""
