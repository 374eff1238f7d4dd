"""One answer for the images of a subject. docs/subjects.md says how to delete this part."""
