# ResNet-18, trained on ImageNet. It is the default for your own images.
defaults: [timm]

name: resnet18.a1_in1k # timm's network and weights
adamw_lr: 4e-3 # measured; these weights need a high rate
frozen: [conv1, bn1, layer1, layer2] # a third faster, at a cost on fine textures; [] trains all
