"""A function of tensors, and its backward pass, as two CUDA graphs."""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ...models.accelerators import usable_gpu_memory

Function = Callable[..., tuple[Tensor, ...]]
T = TypeVar("T")


class CannotReplayError(Exception):
    """Why a recording would be wrong, or would not fit."""


class Recording:
    """Call it as you would the function. The backward pass of one call must come before the next call.

    torch's `make_graphed_callables` hands out the graph's own memory as the gradients, which the next replay overwrites,
    and frees its graphs only in a garbage collection. Here each result is a copy, and the graphs go with this object.
    """

    def __init__(self, function: Function, parameters: list[nn.Parameter], inputs: Sequence[Tensor]) -> None:
        self.parameters, self.inputs = parameters, [tensor.clone() for tensor in inputs]
        self.forward, outputs = capture(lambda: function(*self.inputs))
        self.outputs = [output.detach() for output in outputs]
        self.slopes = {at: torch.zeros_like(output) for at, output in enumerate(outputs) if output.requires_grad}
        if self.slopes:
            ends, slopes = [outputs[at] for at in self.slopes], list(self.slopes.values())
            self.backward, self.gradients = capture(
                lambda: torch.autograd.grad(ends, parameters, slopes, allow_unused=True), self.forward
            )

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        for fixed, tensor in zip(self.inputs, inputs, strict=True):
            fixed.copy_(tensor)
        return _Replayed.apply(self, *self.parameters)


class _Replayed(torch.autograd.Function):
    """Joins a recording to autograd."""

    @staticmethod
    def forward(ctx: Any, recording: Recording, *parameters: Tensor) -> tuple[Tensor, ...]:
        ctx.recording = recording
        recording.forward.replay()
        outputs = tuple(output.clone() for output in recording.outputs)
        ctx.mark_non_differentiable(*(output for at, output in enumerate(outputs) if at not in recording.slopes))
        return outputs

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        recording = ctx.recording
        for at, fixed in recording.slopes.items():
            fixed.copy_(slopes[at])
        recording.backward.replay()
        copies = iter(torch._foreach_mul([each for each in recording.gradients if each is not None], 1.0))
        return None, *(None if gradient is None else next(copies) for gradient in recording.gradients)


# The rest needs a GPU.


def capture(work: Callable[[], T], after: Any = None) -> tuple[Any, T]:
    """A graph of the work, and the tensors that each replay fills. It shares its memory with the graph it comes `after`."""
    gc.collect()  # a graph that is freed during a capture would break it
    graph = torch.cuda.CUDAGraph()
    mode = "thread_local"  # or a loader's pinning thread could break it
    with (
        torch.cuda.stream(torch.cuda.current_stream()),
        warnings.catch_warnings(),
    ):  # a failure would leave torch's stream
        warnings.filterwarnings("ignore", ".*CUDA Graph is empty")
        try:
            with torch.cuda.graph(graph, after and after.pool(), capture_error_mode=mode):
                return graph, work()
        except Exception:
            # The random generator is left in recording mode, until a recording ends well.
            with suppress(RuntimeError), torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode=mode):
                pass
            raise


@contextmanager
def rehearsal(device: torch.device) -> Iterator[None]:
    """Around an ordinary call. It finds the usual faults before a capture starts, which is harder to break off."""
    torch.cuda.reset_peak_memory_stats(device)
    before, mode = torch.cuda.memory_allocated(device), torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that this mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)
    needed = torch.cuda.max_memory_allocated(device) - before
    torch.cuda.empty_cache()
    if 3 * needed > usable_gpu_memory(device):  # for the graph, an ordinary step beside it, and the optimiser
        raise CannotReplayError("a graph keeps memory of its own, and too little is free")
