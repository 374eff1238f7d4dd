"""From folders and tables to samples: each image with its id, its file and its labels."""
