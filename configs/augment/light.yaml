# A mild random crop and a flip. They run on a whole batch at a time, on the training device.
_target_: imgcls.data.augment.DeviceAugmentation
min_area: 0.77 # the smallest crop, as a share of the image
max_aspect: 1.15 # the most that a crop may be stretched or squeezed, as a factor
shift: 0.0 # how far a crop may reach past the edge, as a share of the image's side
horizontal_flip: ${data.can_flip} # true mirrors half of the images from left to right
vertical_flip: false # true turns half of the images upside down, which suits views from above
rotation: 0.0 # the largest rotation, in degrees
colour: 0.0 # the largest change of brightness, contrast and saturation
erasing: 0.0 # the share of images in which a random box is painted grey
