# Resize only.
_target_: imgcls.data.augment.Augmentation
