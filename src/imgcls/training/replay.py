"""A function of tensors as a CUDA graph, which is used only once it has proved to give what the function gives."""

import inspect
import pickle
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
import torch
from torch import Tensor, nn

from ..models.accelerators import allow_gradients_across_streams, usable_gpu_memory
from ..system.console import log

Function = Callable[..., tuple[Tensor, ...]]
_CHECKED_BATCHES = 3
_TOLERANCE = 0.02  # of a tensor's norm. A GPU adds in no fixed order, and in 16 bits that shows


class CannotReplayError(Exception):
    """Why a recording would be wrong, or would not fit."""


class Replay:
    """Records `function` at its first call, and compares the first few replays with ordinary calls.

    The function takes tensors and returns a tuple of them. If the first is a loss, its gradients for the parameters of
    `model` are replayed and compared too. A call returns None where the caller must take the ordinary path.
    """

    def __init__(self, name: str, function: Function, model: nn.Module) -> None:
        self.name, self.function, self.model = name, function, model
        self.graphed: Function | None = None
        self.shapes: list[tuple[torch.Size, torch.dtype]] = []
        self.checks_left = 0
        self.has_stopped = self.has_met_odd_batch = False

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...] | None:
        """Each replay overwrites the outputs of the one before."""
        if self.has_stopped:
            return None
        shapes = [(tensor.shape, tensor.dtype) for tensor in inputs]
        # A run that is resumed late in an epoch starts with a small batch.
        is_new = not self.shapes or len(inputs[0]) > self.shapes[0][0][0]
        if not is_new and shapes != self.shapes:
            if not self.has_met_odd_batch:
                log.info(
                    f"CUDA graph: {self.name} takes the ordinary path for batches of another shape, such as the last"
                )
            self.has_met_odd_batch = True
            return None
        try:
            if is_new:
                self._record(inputs)
                self.shapes, self.checks_left = shapes, _CHECKED_BATCHES
            if self.checks_left:
                self._check(inputs)
        except Exception as error:  # a fault of the function itself shows again on the ordinary path
            is_ours = isinstance(error, CannotReplayError)
            first_line = str(error).strip().partition("\n")[0]
            self.stop(first_line if is_ours else f"recording it failed ({type(error).__name__}: {first_line})")
            return None
        assert self.graphed
        return self.graphed(*inputs)

    def stop(self, reason: str) -> None:
        """From now on, every call takes the ordinary path."""
        if not self.has_stopped:
            log.info(f"CUDA graph: {self.name} takes the ordinary path, as {reason}")
        self.has_stopped, self.graphed = True, None

    def _record(self, inputs: Sequence[Tensor]) -> None:
        self.graphed, device = None, inputs[0].device
        with _leaving_no_trace(self.model, device):
            self._results(self.function, inputs)  # the first call sets libraries up, which may wait for the device
            with rehearsal(device):
                self._results(self.function, inputs)
            self.graphed = record(self.function, self._parameters(), [tensor.clone() for tensor in inputs])

    def _check(self, inputs: Sequence[Tensor]) -> None:
        assert self.graphed
        with _leaving_no_trace(self.model, inputs[0].device):
            expected = self._results(self.function, inputs)
        with _leaving_no_trace(self.model, inputs[0].device):
            replayed = self._results(self.graphed, inputs)
        for kind in expected:
            if not _agree(expected[kind], replayed[kind]):
                raise CannotReplayError(f"a replay gave other {kind} than an ordinary call")
        self.checks_left -= 1
        if not self.checks_left:
            log.info(
                f"CUDA graph: {self.name} is replayed, and agreed with the ordinary path on {_CHECKED_BATCHES} batches"
            )

    def _results(self, function: Function, inputs: Sequence[Tensor]) -> dict[str, list[Tensor]]:
        """Copies of all that a call gives or changes. No parameter's `grad` is touched."""
        outputs = function(*(tensor.clone() for tensor in inputs))
        gradients: Sequence[Tensor] = ()
        if outputs[0].requires_grad:
            gradients = torch.autograd.grad(outputs[0], self._parameters(), materialize_grads=True)
        results = {"results": outputs, "gradients": gradients, "statistics": list(self.model.buffers())}
        return {kind: [each.detach().to(torch.float32, copy=True) for each in own] for kind, own in results.items()}

    def _parameters(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.model.parameters() if parameter.requires_grad]


def _agree(expected: list[Tensor], replayed: list[Tensor]) -> bool:
    if not expected or len(expected) != len(replayed):
        return len(expected) == len(replayed)
    sizes = torch.stack([tensor.norm() for tensor in expected])
    errors = torch.stack([(one - other).norm() for one, other in zip(expected, replayed, strict=True)])
    # A gradient that is zero in theory, as that of a bias before batch norm, is all rounding. So it gets some slack.
    slack = 0.01 * sizes.median() if len(sizes) > 2 else 0
    return bool((errors <= _TOLERANCE * sizes + slack).all())


@contextmanager
def _leaving_no_trace(model: nn.Module, device: torch.device) -> Iterator[None]:
    """Batch norm's statistics and torch's random state are put back. Any other draw would not be replayed."""
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch_state = torch.get_rng_state()
            yield
            torch_drew = device.type != "cpu" and not torch.equal(torch_state, torch.get_rng_state())
        numpy_drew = pickle.dumps(numpy_state) != pickle.dumps(np.random.get_state())
        if torch_drew or numpy_drew or python_state != random.getstate():
            raise CannotReplayError("it draws random numbers on the CPU, and a replay would repeat one draw")
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        with torch.no_grad():
            for buffer, value in buffers:
                buffer.copy_(value)


# The rest needs a GPU.


@contextmanager
def rehearsal(device: torch.device) -> Iterator[None]:
    """Around an ordinary call. It finds the usual faults before a recording starts, which is harder to break off."""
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


class _WithParameters(nn.Module):
    """torch replays the gradients of a module's parameters, and of no others."""

    def __init__(self, function: Function, parameters: list[nn.Parameter]) -> None:
        super().__init__()
        self.function, self.trained = function, nn.ParameterList(parameters)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.function(*inputs)


def record(function: Function, parameters: list[nn.Parameter], inputs: list[Tensor]) -> Function:
    """The forward and the backward pass, each as a graph."""
    allow_gradients_across_streams()
    options = {}
    if "capture_error_mode" in inspect.signature(torch.cuda.make_graphed_callables).parameters:
        options["capture_error_mode"] = "thread_local"  # or a loader's pinning thread could break the recording
    with torch.cuda.stream(torch.cuda.current_stream()), warnings.catch_warnings():  # a failure would leave torch's
        warnings.filterwarnings("ignore", ".*CUDA Graph is empty")
        try:
            step = _WithParameters(function, parameters)
            return torch.cuda.make_graphed_callables(step, tuple(inputs), allow_unused_input=True, **options)  # type: ignore[call-overload]
        except Exception:
            # The random generator is left in recording mode, until a recording ends well.
            with suppress(RuntimeError), torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
                pass
            raise
