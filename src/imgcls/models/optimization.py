"""Which parameters get which rate and weight decay, and how Lightning is to step the schedule."""

import inspect
from collections.abc import Callable
from typing import Any

from pytorch_lightning import Trainer
from torch import nn
from torch.optim import Optimizer

from ..errors import SettingError
from .classifier import Classifier

_DEFAULT_RATE = 1e-3


def choose_rate(lr: float | None, optimizer: Callable[..., Optimizer] | None) -> float:
    """The module's `lr`, or else the one in `partial(SGD, lr=…)`."""
    own = getattr(optimizer, "keywords", {}).get("lr")
    if None not in (lr, own) and lr != own:
        raise SettingError(f"The rate is set twice: lr={lr}, and {own} in the optimiser. Keep one, or make them equal.")
    return next(rate for rate in (lr, own, _DEFAULT_RATE) if rate is not None)


def parameter_groups(
    module: nn.Module, classifier: Classifier, lr: float, head_lr_scale: float, layer_decay: float = 1.0
) -> list[dict[str, Any]]:
    """Norms and biases get no weight decay. Parameters outside the network are new, so they get the head's rate."""
    if not 0 < layer_decay <= 1:
        raise SettingError(f"model.layer_decay={layer_decay} must be above 0 and at most 1, such as 0.8.")
    head, depths = classifier.head_names(), {}
    if layer_decay < 1:
        from .top_blocks import depths_below_top

        depths = depths_below_top(classifier)
    exempt: set[str] = getattr(classifier.net, "no_weight_decay", set)()  # a transformer's tokens and positions
    names = {parameter: name for name, parameter in classifier.net.named_parameters()}
    groups: dict[tuple[bool, int, bool], dict[str, Any]] = {}
    for parameter in module.parameters():
        if parameter.requires_grad:
            name = names.get(parameter)
            is_new, decays = name is None or name in head, parameter.ndim > 1 and name not in exempt
            depth = 0 if is_new else depths.get(str(name), 0)
            group = groups.setdefault((is_new, depth, decays), {"params": [], "is_head": is_new})
            group["params"].append(parameter)
            group["lr"] = lr * head_lr_scale if is_new else lr * layer_decay**depth
            if not decays:
                group["weight_decay"] = 0.0
    return [groups[key] for key in sorted(groups)]


def changes_each_step(make_scheduler: Callable[..., Any]) -> bool:
    """A schedule that asks for `total_steps` is stepped with the optimiser, and any other once an epoch."""
    return "total_steps" in inspect.signature(make_scheduler).parameters


def schedule_config(make_scheduler: Callable[..., Any], optimizer: Optimizer, trainer: Trainer) -> dict[str, Any]:
    if changes_each_step(make_scheduler):
        scheduler = make_scheduler(optimizer, total_steps=trainer.estimated_stepping_batches)
        return {"scheduler": scheduler, "interval": "step"}
    return {"scheduler": make_scheduler(optimizer), "monitor": "val_score", "strict": False}
