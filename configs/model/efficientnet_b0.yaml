# EfficientNet-B0, trained on ImageNet.
defaults: [timm]

name: efficientnet_b0 # timm's network and weights
adamw_lr: 1e-3 # measured
