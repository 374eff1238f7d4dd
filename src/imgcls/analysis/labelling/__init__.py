"""`imgcls label`: which images to label next, and the page on which to do it."""
