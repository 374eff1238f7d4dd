"""Several devices: gathering the ranks' results, and DataParallel within one process."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn

from ..evaluation.step_results import StepResults
from ..tasks.batch import to_device

T = TypeVar("T")


def gather(items: list[T]) -> list[T]:
    """The lists of all ranks, joined."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return items
    lists: list[list[T]] = [[] for _ in range(distributed.get_world_size())]
    distributed.all_gather_object(lists, items)
    return [item for part in lists for item in part]


def largest_of_ranks(numbers: list[int], device: torch.device) -> list[int]:
    """The largest of each number over all ranks, so that they decide alike."""
    return start_vote(numbers, device)()


def start_vote(numbers: list[int], device: torch.device) -> Callable[[], list[int]]:
    """The same, but the result is read later, by calling what this returns. Only that may wait for the device."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return lambda: numbers
    largest = to_device(torch.tensor(numbers), device)
    distributed.all_reduce(largest, distributed.ReduceOp.MAX)
    if device.type != "cuda":
        return largest.tolist
    copy, is_copied = largest.to("cpu", non_blocking=True), torch.cuda.Event()
    is_copied.record()

    def read() -> list[int]:
        is_copied.synchronize()  # for the work before the vote, and not for all that has been started since
        return copy.tolist()

    return read


def gather_columns(steps: StepResults, across_ranks: bool = True) -> list[Tensor]:
    """Takes each column of the steps' results, over all steps and ranks, on the CPU."""
    own = steps.take()
    if not across_ranks:
        return own
    return [torch.cat(column) for column in zip(*gather([own] if own else []), strict=True)]


def gather_once(steps: StepResults, across_ranks: bool = True) -> list[Tensor]:
    """The same, in the order of the first column, the samples' indices, and with each sample once."""
    columns = gather_columns(steps, across_ranks)
    if columns[0].min() < 0:  # a loader of the user's own does not say which samples it gave
        return columns
    indices, order = columns[0].sort(stable=True)
    first = order[indices.diff(prepend=torch.tensor([-1])) > 0]
    return [column[first] for column in columns]


def data_parallel(model: nn.Module, images: Tensor, inputs: dict[str, Tensor], gpus: list[int]) -> Tensor:
    dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else None
    return nn.parallel.data_parallel(_InAutocast(model, dtype), (images, inputs), gpus[: max(1, len(images) // 2)])


def join_parts(parts: list[Tensor], gpus: list[int]) -> Tensor:
    """What each GPU made of its part of a batch, in the batch's order. Their threads end in any order."""
    ordered = sorted(parts, key=lambda part: gpus.index(part.device.index) if part.is_cuda else 0)
    return torch.cat([part.to(ordered[0].device) for part in ordered])


class _InAutocast(nn.Module):
    """DataParallel's threads would turn bf16 autocast into fp16."""

    def __init__(self, model: nn.Module, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.model, self.dtype = model, dtype

    def forward(self, images: Tensor, inputs: dict[str, Tensor]) -> Tensor:
        with torch.autocast(images.device.type, self.dtype, enabled=self.dtype is not None):
            return self.model(images, inputs)
