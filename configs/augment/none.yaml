# No augmentation. The images are only resized.
_target_: imgcls.data.augment.Augmentation
