"""`models.optimizers` and `training.results` of release 4606fcc."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch.optim import Optimizer

from ..data.datamodule import ImageDataModule
from ..evaluation.scored import Scored
from ..models.classifier import Classifier
from ..models.module import ClassifierModule
from ..models.optimization import parameter_groups
from ..models.parallel import gather_once
from ..models.step_results import StepResults
from ..system.hardware import autocast


@dataclass
class OptimizerRecipe:
    """Now the module's own `optimizer` and `head_lr_scale`."""

    make: partial[Optimizer]
    head_lr_scale: float = 1.0

    @property
    def keywords(self) -> dict[str, Any]:
        return self.make.keywords

    def __call__(self, source: Any) -> Optimizer:
        """From a classifier, as it was called then, or from the groups that a module now passes."""
        groups = parameter_groups(source, source, 0, 0) if isinstance(source, Classifier) else source
        for group in groups:
            group["lr"] = self.keywords["lr"] * (self.head_lr_scale if group["is_head"] else 1)
        return self.make(groups)


class FixedLossModule(ClassifierModule):
    """For resuming a run of format 1, which left the parameters of its loss untrained."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.loss.requires_grad_(False)


@torch.inference_mode()
def predict_split(classifier: Classifier, data: ImageDataModule, split: str, batches: int | None = None) -> Scored:
    """Now `trainer.validate` and `trainer.test`."""
    device, steps = classifier.scale.device, StepResults()
    with autocast(device.type, classifier.precision):
        for batch in islice(data.scoring_dataloader(split), batches):
            steps.append(batch.indices, classifier(batch.images.to(device)), batch.targets)
    indices, logits, targets = gather_once(steps)
    ids = [data.inventory.samples[at].id for at in indices.tolist()]
    return Scored(classifier.task, ids, classifier.task.rounded(classifier.activate(logits)), targets)
