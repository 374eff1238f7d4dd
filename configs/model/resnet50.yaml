# ResNet-50, trained on ImageNet.
defaults: [timm]

name: resnet50.a1_in1k # timm's network and weights
adamw_lr: 2e-3 # not measured
frozen: [conv1, bn1, layer1, layer2] # as for resnet18; [] trains all
