"""`model.fit_head`: before the first step, fit the head to the features of the untouched backbone."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn

from ..data.batches import balanced_odds
from ..data.datamodule import ImageDataModule, data_of
from ..models.accelerators import autocast
from ..models.classifier import in_evaluation_mode
from ..models.module import ClassifierModule
from ..models.parallel import gather
from ..system.console import log, progress
from ..tasks.batch import to_device
from .frozen_cache import FrozenCache

Loss = Callable[[Tensor, Tensor], Tensor]
_MOST_IMAGES = 20_000  # the epochs that follow learn from the rest
_PENALTIES = np.geomspace(3, 1e-4, 10)
_FOLDS = 3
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

        centre, spread = features.mean(dim=0), features.std(dim=0, correction=0)
        spread = spread.clamp(min=0.1 * spread.mean().item() + 1e-8)  # or a nearly dead feature would be blown up
        standardised = (features - centre) / spread
        penalty = choose_penalty(standardised, targets, data.inventory.groups[indices], loss)
        fitted = fit_linear(standardised, targets, loss, penalty)

        # The head takes the features as they are, so the standardising moves into its weights.
        weight = fitted.weight.detach() / spread
        bias = fitted.bias.detach() - weight @ centre
        weight, bias = trainer.strategy.broadcast((weight.cpu(), bias.cpu()))
        head = module.classifier.head
        head.load_state_dict({"weight": weight.view_as(head.get_parameter("weight")), "bias": bias})
        log.info(f"Fitted the head to {len(distinct):,} training images, with a penalty of {penalty:.2g}")


def choose_penalty(features: Tensor, targets: Tensor, groups: np.ndarray, loss: Loss) -> float:
    """Weaken it until the loss on held-out images rises. Copies and groups are held out together."""
    _, numbers = np.unique(groups, return_inverse=True)
    folds = torch.from_numpy(np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % _FOLDS)
    if len(folds.unique()) < _FOLDS:
        return 0.1
    layers: list[nn.Linear | None] = [None] * _FOLDS
    parts = [(features[folds != fold], targets[folds != fold]) for fold in range(_FOLDS)]
    best_loss, best_penalty = math.inf, _PENALTIES[0]
    for penalty in _PENALTIES:
        held_out_loss = 0.0
        for fold in range(_FOLDS):
            layer = layers[fold] = fit_linear(*parts[fold], loss, penalty, layers[fold])
            held_out_loss += loss(layer(features[folds == fold]), targets[folds == fold]).item()
        if held_out_loss >= best_loss:
            break
        best_loss, best_penalty = held_out_loss, penalty
    return float(best_penalty)


def fit_linear(
    features: Tensor, targets: Tensor, loss: Loss, penalty: float, layer: nn.Linear | None = None
) -> nn.Linear:
    """By L-BFGS, from zero or from `layer`."""
    if layer is None:
        layer = nn.Linear(features.shape[1], targets.shape[1], device=features.device)
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=50, history_size=10, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        value = loss(layer(features), targets) + penalty / 2 * layer.weight.square().sum()
        value.backward(inputs=list(layer.parameters()))
        return value.detach()

    optimizer.step(objective)
    return layer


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
            batch = data.with_features(batch._replace(images=to_device(batch.images, module.device)))
            with module.classifier.starting_from(batch.features):
                parts.append(module.logits_and_features(batch.images)[1].float())
    parts = [part.cpu() for part in parts]
    return torch.cat(gather(parts) if trainer.world_size > 1 else parts)
