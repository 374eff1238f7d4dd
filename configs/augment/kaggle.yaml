# A heavy pipeline in albumentations, which runs on one image at a time. Copy this file to write your own.
_target_: imgcls.data.pipeline.AlbumentationsPipeline
margin: 1.4 # images are cached this much larger, so that a crop does not have to be enlarged
can_flip: ${data.can_flip} # false leaves out the flips below
transforms: # the transforms that this file lists, in order; add no normalisation, because the model does that
  - _target_: albumentations.RandomResizedCrop
    size: ${data.image_size}
    scale: [0.5, 1.0]
    interpolation: 3 # OpenCV's INTER_AREA, which shrinks an image without jagged edges
  - _target_: albumentations.OneOf
    p: 1.0
    transforms:
      - {_target_: albumentations.RandomGamma, gamma_limit: [60, 120]}
      - {_target_: albumentations.RandomBrightnessContrast, brightness_limit: 0.2, contrast_limit: 0.2}
      - {_target_: albumentations.CLAHE, clip_limit: 4.0, tile_grid_size: [4, 4]}
  - _target_: albumentations.OneOf
    p: 0.5
    transforms:
      - {_target_: albumentations.Blur, blur_limit: [3, 3]}
      - {_target_: albumentations.MotionBlur, blur_limit: [3, 3]}
      - {_target_: albumentations.MedianBlur, blur_limit: [3, 3]}
  - {_target_: albumentations.HorizontalFlip, p: 0.5}
  - {_target_: albumentations.VerticalFlip, p: 0.5}
  - {_target_: albumentations.HueSaturationValue, p: 0.5}
  - _target_: albumentations.Affine
    translate_percent: [-0.2, 0.2]
    scale: [0.8, 1.2]
    keep_ratio: true
    rotate: [-20, 20]
    border_mode: 0 # fills the empty corners with black
    p: 1.0
  - {_target_: albumentations.CoarseDropout, p: 0.5}
