# Flips and nothing else. Frozen layers then need to run only once for each flip of an image.
_target_: imgcls.data.mirror.Mirror
horizontal_flip: ${data.can_flip} # true mirrors half of the images from left to right
vertical_flip: false # true turns half of the images upside down, which suits views from above
