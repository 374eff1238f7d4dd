# Any network of timm. Its other arguments pass through, as in +model.drop_rate=0.2.
_target_: imgcls.models.nets.timm_net.timm_net
name: null # such as vit_small_patch16_224, with or without a tag; or a hub name, such as facebook/dinov2-small
repository: null # take the weights and their normalisation from this hub repository, in place of timm's own
image_size: null # the default of data.image_size, in place of the size that the weights were trained at
drop_path_rate: null # stochastic depth; null keeps timm's default
global_pool: null # avg, max…; layers pools several depths; token+avg suits a vision transformer; null keeps timm's default
pretrained: true # or false, or a weights file
adamw_lr: 3e-4 # a cautious guess; optimizer.lr=find measures one
head_lr_scale: 3 # a new head has further to go
channels_last: true # faster convolutions
