# EfficientNetV2-S, trained on ImageNet-21k. Its frozen features are as good as those of convnext_tiny.
defaults: [timm]

name: tf_efficientnetv2_s.in21k # timm's network and weights
image_size: 224 # the default of data.image_size
adamw_lr: 3e-4 # not measured; try optimizer.lr=find
