"""The plug-in behind `trainer.sync_batchnorm=true`."""

from pytorch_lightning.plugins import TorchSyncBatchNorm
from torch import nn

from ..models.module import ClassifierModule


class TimmSyncBatchNorm(TorchSyncBatchNorm):
    """Lightning's own would drop the activation that timm fuses into the norm layers of EfficientNet."""

    def apply(self, model: ClassifierModule) -> nn.Module:
        """Convert the network once, before DDP wraps it."""
        if not any(isinstance(layer, nn.SyncBatchNorm) for layer in model.classifier.modules()):
            model.classifier.synchronise_batch_norm()
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        """Leave the layers as they are: in evaluation mode they need no other rank."""
        return model
