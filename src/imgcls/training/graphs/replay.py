"""When a function may be replayed as a CUDA graph: only for as long as that gives what the function gives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from ...errors import some
from ...system.console import log
from .python_state import questions_to_trainer, random_state, settings_of
from .recording import CannotReplayError, Function, Recording, rehearsal

_FIRST_CHECKS, _CHECK_EVERY = 3, 100  # batches
_TOLERANCE = 0.02  # of a tensor's norm. A GPU adds in no fixed order, and in 16 bits that shows
_SAME_ALL_EPOCH = {"current_epoch", "max_epochs", "max_steps", "estimated_stepping_batches", "precision", "training"}

Call = Callable[[], tuple[Tensor, ...]]


class Replay:
    """Stands in for `function`, which is a method of `owner`. It takes tensors, and returns a tuple of them.

    If the first is a loss, its gradients for the parameters of `model` are replayed too. `parts` gives the objects whose
    attributes may matter: a few for a look at every call, and given true, all of them.

    At the start of each epoch, and now and then within one, an ordinary call is watched for whatever a replay would skip.
    The next call is then made both ways, and compared. After a change between epochs it is recorded anew. After one
    within an epoch it steps aside, as that may happen at any call.
    """

    def __init__(
        self, name: str, function: Function, owner: object, model: nn.Module, parts: Callable[[bool], list[object]]
    ) -> None:
        self.name, self.function, self.owner, self.model, self.parts = name, function, owner, model, parts
        self.recording: Recording | None = None
        self.settings: dict[bool, list[object]] = {}  # at the last quick look, and at the last thorough one
        self.calls = 0  # in this epoch
        self.checks_left = 0
        self.is_proven = False  # whether the recording is one of an earlier epoch, which nothing has used in this one
        self.has_stopped = self.has_met_odd_batch = False

    @property
    def is_due(self) -> bool:
        """Whether the next call is watched."""
        return self.calls % _CHECK_EVERY == 0

    def start_epoch(self) -> None:
        self.calls = 0

    def __call__(self, ordinary: Call, *inputs: Tensor) -> tuple[Tensor, ...]:
        """`ordinary` makes the call that the function would make of these inputs."""
        is_due = self.is_due
        if not self.has_stopped:
            self._look_for_changes(thoroughly=is_due)
        self.calls += 1
        if self.has_stopped:
            return ordinary()
        if is_due:
            return self._watch(ordinary, inputs)
        try:
            if recording := self._checked_recording(ordinary, inputs):
                return recording(*inputs)
        except CannotReplayError as error:
            self.stop(str(error))
        except Exception as error:  # a fault of the function itself shows again on the ordinary path
            first_line = str(error).strip().partition("\n")[0]
            self.stop(f"recording it failed ({type(error).__name__}: {first_line})")
        return ordinary()

    def stop(self, reason: str) -> None:
        """From now on, every call takes the ordinary path."""
        if not self.has_stopped:
            log.info(f"CUDA graph: {self.name} takes the ordinary path, as {reason}")
        self.has_stopped, self.recording = True, None

    def _look_for_changes(self, thoroughly: bool) -> None:
        looks = {False: settings_of(self.parts(False))}
        if thoroughly:
            looks[True] = [*settings_of(self.parts(True)), *(each.requires_grad for each in self.model.parameters())]
        if any(self.settings.get(kind) != look for kind, look in looks.items()):
            self.recording = None
            if self.calls:
                self.stop("a setting or a layer changes within an epoch")
        self.settings |= looks

    def _watch(self, ordinary: Call, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        def state() -> list[object]:
            return [*settings_of(self.parts(True)), *(each._version for each in (*inputs, *self.model.parameters()))]

        device = inputs[0].device
        before, drawn_before = state(), random_state(device)
        with questions_to_trainer(self.owner) as asked:
            outputs = ordinary()
        if changing := sorted(asked - _SAME_ALL_EPOCH):
            self.stop(f"it logs, or asks the Trainer for what may change ({some(changing, 3)})")
        elif random_state(device) != drawn_before:
            self.stop("it draws random numbers on the CPU, and a replay would repeat one draw")
        elif state() != before:
            self.stop("it changes an attribute, a weight or its batch, which a replay would not repeat")
        elif "current_epoch" in asked and self.calls == 1:
            self.recording = None
        self.is_proven = self.calls == 1 and self.recording is not None and not self.checks_left
        self.checks_left = self.checks_left or 1
        return outputs

    def _checked_recording(self, ordinary: Call, inputs: Sequence[Tensor]) -> Recording | None:
        """None for a batch of another shape. A run that is resumed late in an epoch starts with a small one."""
        if self.recording is None or len(inputs[0]) > len(self.recording.inputs[0]):
            self._record(inputs)
        assert self.recording
        if _shapes(inputs) != _shapes(self.recording.inputs):
            if not self.has_met_odd_batch:
                log.info(f"CUDA graph: {self.name} takes the ordinary path for batches of another shape")
            self.has_met_odd_batch = True
            return None
        if self.checks_left:
            if (difference := self._difference(ordinary, inputs)) and self.is_proven:
                self._record(inputs)
                difference = self._difference(ordinary, inputs)
            if difference:
                raise CannotReplayError(f"a replay gave other {difference} than an ordinary call")
            self.checks_left, self.is_proven = self.checks_left - 1, False
        return self.recording

    def _record(self, inputs: Sequence[Tensor]) -> None:
        self.recording, device, call = None, inputs[0].device, partial(self.function, *inputs)
        with _leaving_no_trace(self.model, device), torch.autocast(device.type, enabled=False):
            self._results(call)  # the first call sets libraries up, which may wait for the device
            with rehearsal(device):
                self._results(call)
            self.recording = Recording(self.function, self._parameters(), inputs)
        self.checks_left, self.is_proven = _FIRST_CHECKS, False
        log.info(f"CUDA graph: {self.name} is recorded, and is replayed while it agrees with the ordinary path")

    def _difference(self, ordinary: Call, inputs: Sequence[Tensor]) -> str:
        """In what a replay differs from an ordinary call, if it does."""
        assert self.recording
        with _leaving_no_trace(self.model, inputs[0].device):
            expected = self._results(ordinary)
        torch.clear_autocast_cache()  # it keeps that call's autograd nodes alive, which would break a capture
        with _leaving_no_trace(self.model, inputs[0].device):
            replayed = self._results(partial(self.recording, *inputs))
        return next((kind for kind in expected if not _agree(expected[kind], replayed[kind])), "")

    def _results(self, call: Call) -> dict[str, list[Tensor]]:
        """Copies of all that a call gives or changes. No parameter's `grad` is touched."""
        outputs = call()
        gradients: Sequence[Tensor] = ()
        if outputs[0].requires_grad:
            with torch.autocast(outputs[0].device.type, enabled=False):  # a backward pass runs outside of it
                gradients = torch.autograd.grad(outputs[0], self._parameters(), materialize_grads=True)
        results = {"results": outputs, "gradients": gradients, "statistics": list(self.model.buffers())}
        return {kind: [each.detach().to(torch.float32, copy=True) for each in own] for kind, own in results.items()}

    def _parameters(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.model.parameters() if parameter.requires_grad]


def _shapes(tensors: Sequence[Tensor]) -> list[tuple[torch.Size, torch.dtype]]:
    return [(tensor.shape, tensor.dtype) for tensor in tensors]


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
    """Batch norm's statistics and torch's random state are put back."""
    buffers = [(buffer.data, buffer.clone()) for buffer in model.buffers()]
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        for buffer, value in buffers:
            buffer.copy_(value)
