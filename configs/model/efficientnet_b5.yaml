# EfficientNet-B5, trained on ImageNet.
defaults: [timm]

name: efficientnet_b5 # timm's network and weights
adamw_lr: 1e-3 # not measured; try optimizer.lr=find
