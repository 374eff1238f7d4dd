# scikit-learn's 1,797 handwritten digits. Nothing is downloaded.
defaults:
  - override /model@_global_.model: small_cnn

_target_: imgcls.data.digits.DigitsDataModule
image_size: 28 # enlarged from 8, so that every small net fits
channels: 1 # grey
can_flip: false # a mirrored digit is no digit
group_shots: false # each digit was scanned once
