# MobileNetV3-Large, trained on ImageNet. It takes an eighth of the arithmetic of ResNet-18.
defaults: [timm]

name: mobilenetv3_large_100.ra_in1k # timm's network and weights
adamw_lr: 3e-3 # measured, on one short run
