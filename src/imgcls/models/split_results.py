"""From the steps of validation or testing to the predictions for the whole split."""

from typing import Any

from pytorch_lightning import Trainer
from torch import Tensor

from ..errors import DivergedError
from ..evaluation import top_classes
from ..evaluation.step_results import StepResults
from ..evaluation.top_classes import Predictions, TopClasses, has_too_many_probabilities
from ..tasks.kinds import Task
from .calibration import calibrate
from .classifier import Classifier
from .parallel import gather_columns, gather_once

_CALIBRATION_VALUES = 2_000_000


class SplitResults(StepResults):
    """Is given the indices, losses, logits and targets of each step."""

    def finish(
        self, classifier: Classifier, trainer: Trainer, calibrating: bool
    ) -> tuple[Tensor, Tensor, Predictions, Tensor]:
        """The indices, losses, predictions and targets of all ranks, with each image once."""
        indices, losses, logits, targets = gather_once(self, trainer.world_size > 1)
        if not logits.isfinite().all():
            raise DivergedError(trainer.current_epoch)
        if calibrating:
            calibrate(classifier, logits, targets)
        return indices, losses, classifier.task.rounded(classifier.activate(logits)), targets


def results_for(loader: Any, classifier: Classifier, metric: str) -> SplitResults:
    """AUROC needs every probability, however many there are."""
    images = _count_images(loader)
    if metric != "auroc" and has_too_many_probabilities(classifier.task, images):
        return TopResults(classifier, images)
    return SplitResults()


def training_score_stride(loader: Any, task: Task) -> int:
    """Every how many batches one counts in the training scores. In multi-label, these need each probability."""
    probabilities = _count_images(loader) * task.outputs if task.several_labels else 0
    return probabilities // top_classes.MOST_PROBABILITIES + 1


def _count_images(loader: Any) -> int:
    """Zero for a loader of the user's own, which does not say."""
    return len(getattr(getattr(loader, "sampler", None), "indices", ()))


class TopResults(SplitResults):
    """For a split whose images × classes logits would not fit in memory.

    It keeps each image's likeliest classes, and all the logits of a few images, to calibrate on.
    """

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

    def finish(
        self, classifier: Classifier, trainer: Trainer, calibrating: bool
    ) -> tuple[Tensor, Tensor, Predictions, Tensor]:
        """A new temperature holds from the next scoring on. It changes no class's place, and so no metric."""
        across_ranks = trainer.world_size > 1
        indices, losses, probabilities, classes, targets = gather_once(self, across_ranks)
        if not probabilities.isfinite().all():
            raise DivergedError(trainer.current_epoch)
        if calibrating:
            calibrate(self.classifier, *gather_columns(self.sample, across_ranks))
        return (
            indices,
            losses,
            TopClasses(classifier.task.rounded(probabilities), classes, classifier.task.outputs),
            targets,
        )
