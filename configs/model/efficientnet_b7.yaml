# EfficientNet-B7, trained on ImageNet.
defaults: [timm]

name: tf_efficientnet_b7 # timm's network and weights
adamw_lr: 5e-4 # not measured; try optimizer.lr=find
