# ConvNeXt-Tiny, trained on ImageNet.
defaults: [timm]

name: convnext_tiny.in12k_ft_in1k # timm's network and weights
adamw_lr: 1e-4 # not measured; try optimizer.lr=find
