# Mirrors only. Frozen layers then run once for each of the two or four views of an image.
_target_: imgcls.data.mirror.Mirror
horizontal_flip: ${data.can_flip} # half of the images
vertical_flip: false # true suits views from above
