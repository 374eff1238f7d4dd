"""The scores of the multi-label task. A target of -1 is uncertain, and counts in none of them."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torchmetrics.functional import classification as tmc

_VALUES_AT_ONCE = 1_000_000
Metric = Callable[[Tensor, Tensor], Tensor]  # predictions, targets


def blocks_of_labels(predictions: Tensor, targets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """A few columns of both at a time, since sorting and counting take many times their memory."""
    most = max(targets.shape[1] // 2, 1)  # torchmetrics needs two labels
    blocks = min(targets.numel() // _VALUES_AT_ONCE + 1, most)
    return zip(predictions.tensor_split(blocks, dim=1), targets.tensor_split(blocks, dim=1), strict=True)


def multilabel_metrics() -> dict[str, Metric]:
    def for_each_class(function: Callable[..., Tensor]) -> Metric:
        def metric(predictions: Tensor, targets: Tensor) -> Tensor:
            uncertain = -1 if (targets < 0).any() else None
            scores = [
                function(block, truth.long(), truth.shape[1], average=None, ignore_index=uncertain)
                for block, truth in blocks_of_labels(predictions, targets)
            ]
            return torch.cat(scores)

        return metric

    def over_mixed_columns(function: Callable[..., Tensor]) -> Metric:
        def metric(predictions: Tensor, targets: Tensor) -> Tensor:
            mixed = (targets == 1).any(dim=0) & (targets == 0).any(dim=0)
            # torchmetrics fails on a column that is all uncertain.
            return for_each_class(function)(predictions, targets * mixed)[mixed].mean()

        return metric

    def macro_f1(predictions: Tensor, targets: Tensor) -> Tensor:
        return for_each_class(tmc.multilabel_f1_score)(predictions, targets)[(targets == 1).any(dim=0)].mean()

    return {
        "macro_f1": macro_f1,
        "mean_ap": over_mixed_columns(tmc.multilabel_average_precision),
        "auroc": over_mixed_columns(tmc.multilabel_auroc),
        "precision": for_each_class(tmc.multilabel_precision),
        "recall": for_each_class(tmc.multilabel_recall),
        "f1": for_each_class(tmc.multilabel_f1_score),
    }
