"""`model.fit_head`: before the first step, fit the head to the features of the untouched backbone."""

import copy

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn

from ..data.datamodule import ImageDataModule, data_of
from ..models.linear_probe import fit_probe
from ..models.module import ClassifierModule
from ..models.nets.layer_pool import LayerPool
from ..models.parallel import gather
from ..models.ridge_head import Design, Fold, Head, fit_head
from ..runs.groups import deal_groups
from ..system.console import log, progress
from ..tasks.input_columns import as_inputs
from .embeddings import embeddings_of
from .frozen_cache import FrozenCache

_MOST_IMAGES = 20_000  # the epochs that follow learn from the rest
_FOLDS = 5
_MOST_WORK_FOR_A_CPU = 200_000_000  # images × features × outputs


class FitHead(Callback):
    """A linear probe: it minimises the module's loss on standardised features, under an L2 penalty.

    The penalty is chosen by cross-validation on the training images. A head that is already right sends no
    noise into the blocks that are tuned after it. It needs one of our DataModules.
    Under `model.global_pool=layers` it is the ridge head that `imgcls auto` fits.
    """

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """A resumed run has its head already."""
        if trainer.global_step:
            return
        data, indices = data_of(trainer).prepared, _choose_images(data_of(trainer))
        distinct, repeats = np.unique(indices, return_inverse=True)
        features = _features_of(distinct, trainer, module)[repeats]
        targets = module.task.loss_targets(data.training_targets[indices])
        if isinstance(module.classifier.net, LayerPool):
            _fit_ridge(features, targets, indices, trainer, module)
            log.info(f"Fitted the head to {len(distinct):,} training images")
            return
        # L-BFGS reads several numbers at each step. A GPU would wait for each, so only a large fit goes there.
        device = module.device if features.numel() * targets.shape[1] > _MOST_WORK_FOR_A_CPU else features.device
        features, targets, loss = features.to(device), targets.to(device), copy.deepcopy(module.loss).to(device)

        groups, classifier = data.inventory.groups[indices], module.classifier
        weight, bias, penalty = fit_probe(features, targets, groups, loss, classifier.tasks.outputs)
        _load(classifier.head, weight, bias, trainer)
        log.info(f"Fitted the head to {len(distinct):,} training images, with a penalty of {penalty:.2g}")

        if classifier.fusion:  # it learns what the image alone has left to learn
            with torch.no_grad():
                inputs = as_inputs(data.input_columns, data.inputs[indices].to(device))
                expanded = copy.deepcopy(classifier.fusion).to(device).expand(features, inputs)
            both = torch.cat([features @ weight.T + bias, targets], dim=1)

            def loss_beside_head(logits: Tensor, both: Tensor) -> Tensor:
                head_logits, targets = both.chunk(2, dim=1)
                return loss(logits + head_logits, targets)

            weight, bias, _ = fit_probe(expanded, both, groups, loss_beside_head, classifier.tasks.outputs)
            _load(classifier.fusion.output, weight, bias, trainer)


def _fit_ridge(
    features: Tensor, targets: Tensor, indices: np.ndarray, trainer: Trainer, module: ClassifierModule
) -> None:
    data, rows = data_of(trainer).prepared, np.arange(len(indices))
    parts = deal_groups(np.unique(data.inventory.groups[indices], return_inverse=True)[1], _FOLDS)
    folds = [Fold(parts != part, parts == part) for part in range(_FOLDS)]
    design = Design(module.classifier, features, data.inputs[indices])
    head, _ = fit_head(design, targets, folds, rows >= 0, module.loss, rows)
    Head(*trainer.strategy.broadcast((head.weight.cpu(), head.bias.cpu()))).load_into(module.classifier)


def _load(layer: nn.Module, weight: Tensor, bias: Tensor, trainer: Trainer) -> None:
    weight, bias = trainer.strategy.broadcast((weight.cpu(), bias.cpu()))
    layer.load_state_dict({"weight": weight.view_as(layer.get_parameter("weight")), "bias": bias})


def _choose_images(data: ImageDataModule) -> np.ndarray:
    indices, random = data.prepared.indices("train"), np.random.default_rng(data.seed)
    if data.options.balance:
        return random.choice(indices, min(4 * len(indices), _MOST_IMAGES), p=data.prepared.balanced_odds())
    return random.permutation(indices)[:_MOST_IMAGES]


def _features_of(indices: np.ndarray, trainer: Trainer, module: ClassifierModule) -> Tensor:
    """The ranks share the work."""
    own = np.array_split(indices, trainer.world_size)[trainer.global_rank]
    for cache in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(cache, FrozenCache):  # so that it helps here too, wherever it is listed
            cache.on_train_start(trainer, module)
    batches = embeddings_of(own, trainer, module, trainer.precision)
    parts = [part.cpu() for part in progress(batches, "Fitting the head", len(own) // data_of(trainer).batch_size)]
    return torch.cat(gather(parts) if trainer.world_size > 1 else parts)
