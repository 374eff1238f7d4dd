# Any network of timm. Its other arguments pass through, as in +model.drop_rate=0.2.
_target_: imgcls.models.nets.timm_net.timm_net
name: null # such as vit_small_patch16_224, or with a tag for particular weights
drop_path_rate: null # stochastic depth; null keeps timm's default
global_pool: null # avg, max…; null keeps timm's default
pretrained: true # or false, or a weights file
adamw_lr: 3e-4 # a cautious guess; optimizer.lr=find measures one
head_lr_scale: 3 # a new head has further to go
channels_last: true # faster convolutions
