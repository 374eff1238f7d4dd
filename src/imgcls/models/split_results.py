"""From the steps of validation or testing to the predictions for the whole split."""

from typing import Any

from torch import Tensor

from ..errors import DivergedError
from ..inference.columns import has_too_many_probabilities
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
    images = len(getattr(getattr(loader, "sampler", None), "indices", ()))  # unknown for a loader of the user's own
    if metric != "auroc" and has_too_many_probabilities(classifier.task, images):
        from .top_results import TopResults

        return TopResults(classifier, images)
    return SplitResults()
