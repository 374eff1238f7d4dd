# For each batch, on the device.
_target_: imgcls.data.augment.DeviceAugmentation
min_area: 0.77 # the smallest crop, as a share of the image
max_aspect: 1.15 # how much a crop may be squeezed
shift: 0.0 # how far it may move past the edge, as a share of the side
horizontal_flip: ${data.can_flip} # half of the images
vertical_flip: false # true suits views from above
rotation: 0.0 # the largest, in degrees
colour: 0.0 # the largest change of brightness, contrast and saturation
erasing: 0.0 # the share of images that get a grey box
