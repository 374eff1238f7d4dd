"""Which parameters get which rate and weight decay."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from torch.optim import Optimizer

from .classifier import Classifier


@dataclass
class OptimizerRecipe:
    make: partial[Optimizer]  # with `lr` and any `weight_decay` among its keywords
    head_lr_scale: float = 1.0

    def __call__(self, classifier: Classifier) -> Optimizer:
        head = classifier.head_names()
        exempt: set[str] = getattr(classifier.net, "no_weight_decay", set)()  # a transformer's tokens and positions
        groups: dict[tuple[bool, bool], dict[str, Any]] = {}
        for name, parameter in classifier.net.named_parameters():
            if parameter.requires_grad:
                in_head, decays = name in head, parameter.ndim > 1 and name not in exempt
                group = groups.setdefault((in_head, decays), {"params": []})
                group["params"].append(parameter)
                group["lr"] = self.make.keywords["lr"] * (self.head_lr_scale if in_head else 1)
                if not decays:
                    group["weight_decay"] = 0.0
        return self.make([groups[key] for key in sorted(groups)])
