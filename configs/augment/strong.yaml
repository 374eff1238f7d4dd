# Adds smaller crops, rotation, colour changes and erasing to augment=light.
defaults: [light]

min_area: 0.5 # the smallest crop, as a share of the image
rotation: 15.0 # the largest rotation, in degrees
colour: 0.3 # the largest change of brightness, contrast and saturation
erasing: 0.25 # the share of images in which a random box is painted grey
