"""From the steps of validation or testing to the predictions for the whole split."""

from typing import Any

from torch import Tensor

from ..errors import DivergedError
from ..inference import columns
from ..tasks import Task
from .calibration import calibrate
from .classifier import Classifier
from .parallel import gather_once
from .step_results import StepResults


class SplitResults(StepResults):
    """Is given the indices, losses, logits and targets of each step."""

    def finish(self, module: Any, calibrating: bool) -> tuple[Tensor, Tensor, Any, Tensor]:
        """The indices, losses, predictions and targets of all ranks, with each image once."""
        indices, losses, logits, targets = gather_once(self, module.trainer.world_size > 1)
        if not logits.isfinite().all():
            raise DivergedError(module.current_epoch)
        if calibrating:
            calibrate(module.classifier, logits, targets)
        return indices, losses, module.task.rounded(module.classifier.activate(logits)), targets


def results_for(loader: Any, classifier: Classifier, metric: str) -> SplitResults:
    """AUROC needs every probability, however many there are."""
    images = _count_images(loader)
    if metric != "auroc" and columns.has_too_many_probabilities(classifier.task, images):
        from .top_results import TopResults

        return TopResults(classifier, images)
    return SplitResults()


def training_score_stride(loader: Any, task: Task) -> int:
    """Every how many batches one counts in the training scores. In multi-label, these need each probability."""
    probabilities = _count_images(loader) * task.outputs if task.several_labels else 0
    return probabilities // columns.MOST_PROBABILITIES + 1


def _count_images(loader: Any) -> int:
    """Zero for a loader of the user's own, which does not say."""
    return len(getattr(getattr(loader, "sampler", None), "indices", ()))
