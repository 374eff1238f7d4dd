"""A linear layer that is fitted to fixed features, under an L2 penalty that cross-validation chooses."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..runs.groups import deal_groups

Loss = Callable[[Tensor, Tensor], Tensor]
_PENALTIES = np.geomspace(3, 1e-4, 10)
_FOLDS = 3


def fit_probe(
    features: Tensor, targets: Tensor, groups: np.ndarray, loss: Loss, outputs: int
) -> tuple[Tensor, Tensor, float]:
    """The weight, the bias and the penalty. It is fitted to standardised features, and takes them as they are."""
    centre, spread = features.mean(dim=0), features.std(dim=0, correction=0)
    spread = spread.clamp(min=0.1 * spread.mean().item() + 1e-8)  # or a nearly dead feature would be blown up
    standardised = (features - centre) / spread
    penalty = choose_penalty(standardised, targets, groups, loss, outputs)
    fitted = fit_linear(standardised, targets, loss, penalty, zero_layer(features, outputs))
    weight = fitted.weight.detach() / spread
    return weight, fitted.bias.detach() - weight @ centre, penalty


def choose_penalty(features: Tensor, targets: Tensor, groups: np.ndarray, loss: Loss, outputs: int) -> float:
    """Weaken it until the loss on held-out images rises. Copies and groups are held out together."""
    _, numbers = np.unique(groups, return_inverse=True)
    folds = torch.from_numpy(deal_groups(numbers, _FOLDS))
    if len(folds.unique()) < _FOLDS:
        return 0.1
    layers = [zero_layer(features, outputs) for _ in range(_FOLDS)]
    parts = [(features[folds != fold], targets[folds != fold]) for fold in range(_FOLDS)]
    best_loss, best_penalty = math.inf, _PENALTIES[0]
    for penalty in _PENALTIES:
        held_out_loss = 0.0
        for fold in range(_FOLDS):
            layer = fit_linear(*parts[fold], loss, penalty, layers[fold])
            held_out_loss += loss(layer(features[folds == fold]), targets[folds == fold]).item()
        if held_out_loss >= best_loss:
            break
        best_loss, best_penalty = held_out_loss, penalty
    return float(best_penalty)


def fit_linear(features: Tensor, targets: Tensor, loss: Loss, penalty: float, layer: nn.Linear) -> nn.Linear:
    """By L-BFGS, from the weights that `layer` has."""
    minimise(lambda: loss(layer(features), targets) + penalty / 2 * layer.weight.square().sum(), [*layer.parameters()])
    return layer


def minimise(objective: Callable[[], Tensor], values: Sequence[Tensor], steps: int = 50) -> None:
    optimizer = torch.optim.LBFGS(values, max_iter=steps, history_size=10, line_search_fn="strong_wolfe")

    def value_and_gradient() -> Tensor:
        optimizer.zero_grad()
        value = objective()
        value.backward(inputs=values)
        return value.detach()

    optimizer.step(value_and_gradient)


def zero_layer(features: Tensor, outputs: int) -> nn.Linear:
    layer = nn.Linear(features.shape[1], outputs, device=features.device)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
