"""From the steps of validation or testing to the predictions for the whole split."""

from typing import Any

from pytorch_lightning import Trainer
from torch import Tensor

from ..errors import DivergedError
from ..evaluation import top_classes
from ..evaluation.step_results import StepResults
from ..evaluation.top_classes import Predictions, TopClasses, has_too_many_probabilities
from ..tasks.targets import Tasks
from .calibration import calibrate
from .classifier import Classifier
from .parallel import gather_columns, gather_once

_CALIBRATION_VALUES = 2_000_000


class SplitResults(StepResults):
    """Is given the indices, losses, logits and targets of each step. `finish` gives it the other attributes."""

    indices: Tensor
    losses: Tensor
    predictions: Predictions
    targets: Tensor

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier
        self.for_calibration: list[Tensor] = []  # logits and targets

    def finish(self, trainer: Trainer, calibrating: bool) -> None:
        """Gather the results of all ranks, with each image once."""
        self.indices, self.losses, logits, self.targets = gather_once(self, trainer.world_size > 1)
        self._finish_calibration(logits, self.targets, trainer, calibrating)
        self.predictions = self.classifier.tasks.rounded(self.classifier.activate(logits))

    def _finish_calibration(self, logits: Tensor, targets: Tensor, trainer: Trainer, calibrating: bool) -> None:
        if not logits.isfinite().all():
            raise DivergedError(trainer.current_epoch)
        self.for_calibration = [logits, targets]
        if calibrating:
            calibrate(self.classifier, logits, targets)


class TopResults(SplitResults):
    """For a split whose images × classes logits would not fit in memory.

    It keeps each image's likeliest classes, and all the logits of a few images, to calibrate on.
    """

    def __init__(self, classifier: Classifier, images: int) -> None:
        super().__init__(classifier)
        self.sample, self.stride = StepResults(), images * classifier.tasks.outputs // _CALIBRATION_VALUES + 1

    def append(self, *columns: Tensor) -> None:
        indices, losses, logits, targets = columns
        sampled = slice(-self.rows % self.stride, None, self.stride)
        self.sample.append(logits[sampled], targets[sampled])
        top = TopClasses.of(self.classifier.activate(logits))
        super().append(indices, losses, top.probabilities, top.classes, targets)

    def finish(self, trainer: Trainer, calibrating: bool) -> None:
        """A new temperature holds from the next scoring on. It changes no class's place, and so no metric."""
        tasks, across_ranks = self.classifier.tasks, trainer.world_size > 1
        self.indices, self.losses, probabilities, classes, self.targets = gather_once(self, across_ranks)
        logits, targets = gather_columns(self.sample, across_ranks)
        self._finish_calibration(logits, targets, trainer, calibrating)
        self.predictions = TopClasses(tasks.rounded(probabilities), classes, tasks.outputs)


def results_for(loader: Any, classifier: Classifier, metric: str) -> SplitResults:
    """AUROC needs every probability, however many there are."""
    images = _count_images(loader)
    if metric != "auroc" and has_too_many_probabilities(classifier.tasks.spec, images):
        return TopResults(classifier, images)
    return SplitResults(classifier)


def training_score_stride(loader: Any, tasks: Tasks) -> int:
    """Every how many batches one counts in the training scores. In multiclass they need no probabilities."""
    probabilities = 0 if tasks.spec.task == "multiclass" else _count_images(loader) * tasks.outputs
    return probabilities // top_classes.MOST_PROBABILITIES + 1


def _count_images(loader: Any) -> int:
    """Zero for a loader of the user's own, which does not say."""
    return len(getattr(getattr(loader, "sampler", None), "indices", ()))
