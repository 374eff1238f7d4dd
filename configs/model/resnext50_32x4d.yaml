# ResNeXt-50, trained on ImageNet.
defaults: [timm]

name: resnext50_32x4d.a1h_in1k # timm's network and weights
adamw_lr: 1e-3 # not measured; try optimizer.lr=find
