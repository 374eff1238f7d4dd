"""`model.fit_head`: before the first step, fit the head to the features of the untouched backbone."""

import copy

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn

from ..data.batching.batches import balanced_odds
from ..data.datamodule import ImageDataModule, data_of
from ..models.accelerators import autocast
from ..models.classifier import in_evaluation_mode
from ..models.linear_probe import fit_probe
from ..models.module import ClassifierModule
from ..models.parallel import gather
from ..system.console import log, progress
from ..tasks.batch import to_device
from .frozen_cache import FrozenCache

_MOST_IMAGES = 20_000  # the epochs that follow learn from the rest
_MOST_WORK_FOR_A_CPU = 200_000_000  # images × features × outputs


class FitHead(Callback):
    """A linear probe: it minimises the module's loss on standardised features, under an L2 penalty.

    The penalty is chosen by cross-validation on the training images. A head that is already right sends no
    noise into the blocks that are tuned after it. It needs one of our DataModules.
    """

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """A resumed run has its head already."""
        if trainer.global_step:
            return
        data = data_of(trainer)
        indices = _choose_images(data)
        distinct, repeats = np.unique(indices, return_inverse=True)
        features = _features_of(distinct, trainer, module)[repeats]
        targets = module.task.loss_targets(data.training_targets[indices])
        # L-BFGS reads several numbers at each step. A GPU would wait for each, so only a large fit goes there.
        device = module.device if features.numel() * targets.shape[1] > _MOST_WORK_FOR_A_CPU else features.device
        features, targets, loss = features.to(device), targets.to(device), copy.deepcopy(module.loss).to(device)

        groups, classifier = data.inventory.groups[indices], module.classifier
        weight, bias, penalty = fit_probe(features, targets, groups, loss, classifier.task.outputs)
        _load(classifier.head, weight, bias, trainer)
        log.info(f"Fitted the head to {len(distinct):,} training images, with a penalty of {penalty:.2g}")

        if classifier.fusion and data.inputs is not None:  # it learns what the image alone has left to learn
            with torch.no_grad():
                expanded = copy.deepcopy(classifier.fusion).to(device).expand(features, data.inputs[indices].to(device))
            both = torch.cat([features @ weight.T + bias, targets], dim=1)

            def loss_beside_head(logits: Tensor, both: Tensor) -> Tensor:
                head_logits, targets = both.chunk(2, dim=1)
                return loss(logits + head_logits, targets)

            weight, bias, _ = fit_probe(expanded, both, groups, loss_beside_head, classifier.task.outputs)
            _load(classifier.fusion.output, weight, bias, trainer)


def _load(layer: nn.Module, weight: Tensor, bias: Tensor, trainer: Trainer) -> None:
    weight, bias = trainer.strategy.broadcast((weight.cpu(), bias.cpu()))
    layer.load_state_dict({"weight": weight.view_as(layer.get_parameter("weight")), "bias": bias})


def _choose_images(data: ImageDataModule) -> np.ndarray:
    indices, random = data.indices("train"), np.random.default_rng(data.seed)
    if data.options.balance:
        odds = balanced_odds([data.samples[at] for at in indices])
        return random.choice(indices, min(4 * len(indices), _MOST_IMAGES), p=odds)
    return random.permutation(indices)[:_MOST_IMAGES]


@torch.no_grad()
def _features_of(indices: np.ndarray, trainer: Trainer, module: ClassifierModule) -> Tensor:
    """What the head is given for each image, with no augmentation. The ranks share the work."""
    data, parts = data_of(trainer), []
    own = np.array_split(indices, trainer.world_size)[trainer.global_rank]
    for cache in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(cache, FrozenCache):  # so that it helps here too, wherever it is listed
            cache.on_train_start(trainer, module)
    with in_evaluation_mode(module), autocast(module.device.type, trainer.precision):
        for batch in progress(data.batches(own, data.batch_size), "Fitting the head", len(own) // data.batch_size):
            inputs = None if batch.inputs is None else to_device(batch.inputs, module.device)
            batch = data.with_features(batch._replace(images=to_device(batch.images, module.device), inputs=inputs))
            with module.classifier.given(batch):
                parts.append(module.logits_and_features(batch.images)[1].float())
    parts = [part.cpu() for part in parts]
    return torch.cat(gather(parts) if trainer.world_size > 1 else parts)
