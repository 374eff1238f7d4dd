"""Files that hold many images, read in place. A path leads into one as into a folder: photos.zip/cat/1.jpg."""
