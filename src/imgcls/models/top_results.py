"""Scoring a split whose images × classes logits would not fit in memory."""

from typing import Any

from torch import Tensor

from ..errors import DivergedError
from ..evaluation.top_classes import TopClasses
from .calibration import calibrate
from .classifier import Classifier
from .parallel import gather_columns, gather_once
from .split_results import SplitResults
from .step_results import StepResults

_CALIBRATION_VALUES = 2_000_000


class TopResults(SplitResults):
    """Keeps each image's likeliest classes, and all the logits of a few images, to calibrate on."""

    def __init__(self, classifier: Classifier, images: int) -> None:
        super().__init__()
        self.classifier, self.sample = classifier, StepResults()
        self.stride = images * classifier.task.outputs // _CALIBRATION_VALUES + 1

    def append(self, *columns: Tensor) -> None:
        indices, losses, logits, targets = columns
        sampled = slice(-self.rows % self.stride, None, self.stride)
        self.sample.append(logits[sampled], targets[sampled])
        top = TopClasses.of(self.classifier.activate(logits))
        super().append(indices, losses, top.probabilities, top.classes, targets)

    def finish(self, module: Any, calibrating: bool) -> tuple[Tensor, Tensor, Any, Tensor]:
        """A new temperature holds from the next scoring on. It changes no class's place, and so no metric."""
        across_ranks = module.trainer.world_size > 1
        indices, losses, probabilities, classes, targets = gather_once(self, across_ranks)
        if not probabilities.isfinite().all():
            raise DivergedError(module.current_epoch)
        if calibrating:
            calibrate(self.classifier, *gather_columns(self.sample, across_ranks))
        return indices, losses, TopClasses(module.task.rounded(probabilities), classes, module.task.outputs), targets
