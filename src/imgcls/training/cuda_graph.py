"""`cuda_graph`: the training step is recorded once and then replayed, so that the GPU does not wait for Python."""

from functools import partial
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn

from ..data.augment import Augmentation
from ..data.datamodule import ImageDataModule
from ..models.accelerators import AUTOCAST_TYPES
from ..models.module import ClassifierModule
from ..system.console import log
from ..tasks.batch import Batch, Columns, Features
from .replay import Replay

_STEP_METHODS = ("forward", "compute_loss", "training_step", "backward", "optimizer_step", "optimizer_zero_grad")
_LOOK_EVERY = 100  # steps, for a change to the layers


class CudaGraph(Callback):
    """Replays the augmentation, and `compute_loss` with its backward pass. The optimiser and all hooks run as usual.

    A replay skips all Python. So a subclass of the module or of an augmentation is replayed only if it says
    `can_replay = True`. Whatever else a replay would get wrong takes the ordinary path, and the log says why.
    """

    def __init__(self) -> None:
        self.step: Replay | None = None
        self.layers: list[object] = []  # as they were recorded
        self.steps_to_next_look = 0
        self.example: Batch | None = None  # the batch in progress, for all that is no tensor

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Step in. The recording is made on the first batch, once every callback has prepared the model."""
        if reason := why_not_replay(trainer, module):
            log.info(f"CUDA graph: the step takes the ordinary path, as {reason}")
            return
        self.step, self.layers = Replay("the step", partial(self._loss_of, module, trainer.precision), module), []
        module.use_replay(partial(self._replay_step, module))
        data = getattr(trainer, "datamodule", None)
        if isinstance(data, ImageDataModule) and _has_opted_in(data.augmentation, Augmentation, ("per_batch",), False):
            augment = partial(data.augmentation.per_batch, size=data.preprocess.size)
            replay = Replay("the augmentation", lambda images: (augment(images),), nn.Module())
            data.use_replay(lambda images: None if (outputs := replay(images)) is None else outputs[0].clone())

    def on_train_epoch_start(self, *_: Any) -> None:
        """This is when callbacks unfreeze layers."""
        self.steps_to_next_look = 0

    def on_train_end(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Step out, and free the graphs' memory."""
        module.use_replay(None)
        if isinstance(data := getattr(trainer, "datamodule", None), ImageDataModule):
            data.use_replay(None)
        self.step = self.example = None

    def on_exception(self, trainer: Trainer, module: ClassifierModule, exception: BaseException) -> None:
        """The same."""
        self.on_train_end(trainer, module)

    def _replay_step(self, module: ClassifierModule, batch: Batch) -> tuple[Tensor, Tensor] | None:
        assert self.step
        if not self.steps_to_next_look and not self.step.has_stopped:
            self._look_at_layers(module)
            self.steps_to_next_look = _LOOK_EVERY if self.step.graphed and not self.step.checks_left else 1
        self.steps_to_next_look -= 1
        self.example = batch
        with torch.autocast(module.device.type, enabled=False):  # a backward pass runs outside of it
            outputs = self.step(*_tensors_of(batch))
        return None if outputs is None else (outputs[0], outputs[1])

    def _look_at_layers(self, module: ClassifierModule) -> None:
        assert self.step
        # These two hold numbers that change and play no part in a step, such as the temperature.
        layers = [layer for layer in module.modules() if layer not in (module, module.classifier)]
        now: list[object] = [(tensor.data_ptr(), tensor.requires_grad) for tensor in module.parameters()]
        now += [tensor.data_ptr() for tensor in module.buffers()]
        now += [value for layer in layers for value in vars(layer).values() if isinstance(value, int | float)]
        if any(map(_has_hooks, [module, *module.classifier.modules()])):
            self.step.stop("a layer has a hook, which a replay would not call")
        elif self.layers and now != self.layers:
            self.step.stop("a layer has been unfrozen, replaced or given other settings since the recording")
        self.layers = now

    def _loss_of(self, module: ClassifierModule, precision: str, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        assert self.example
        dtype = AUTOCAST_TYPES[precision]
        with torch.autocast(module.device.type, dtype, enabled=dtype is not None, cache_enabled=False):
            loss, logits = module.loss_and_logits(_with_tensors(self.example, tensors))
        return loss, logits.detach()


def why_not_replay(trainer: Trainer, module: ClassifierModule) -> str:
    """The first reason that is known before any batch, or nothing."""
    is_compiled = any(getattr(layer, "_compiled_call_impl", None) for layer in module.modules())
    accumulates = any(hasattr(each, "get_accumulate_grad_batches") for each in trainer.callbacks)  # type: ignore[attr-defined]
    reasons = {
        "the device is no CUDA GPU": not has_graphs(module.device),
        "several ranks or GPUs share each step": trainer.world_size > 1 or len(module.parallel_gpus) > 1,
        "gradients are accumulated": trainer.accumulate_grad_batches > 1 or accumulates,
        "the module runs the optimiser itself": not module.automatic_optimization,
        f"{type(module).__name__} overrides it, and does not say can_replay = True": not _has_opted_in(
            module, ClassifierModule, _STEP_METHODS, True
        ),
        "the network is compiled": is_compiled,
        "anomalies are being detected": torch.is_anomaly_enabled(),
        f"the precision is {trainer.precision}": trainer.precision not in AUTOCAST_TYPES,
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def has_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


def _has_opted_in(part: object, base: type, methods: tuple[str, ...], without_override: bool) -> bool:
    """Whether the last class that overrides one of the methods, or a subclass of it, says `can_replay = True`."""
    for kind in type(part).__mro__[: type(part).__mro__.index(base)]:
        if "can_replay" in vars(kind):
            return bool(vars(kind)["can_replay"])
        if vars(kind).keys() & methods:
            return False
    return without_override


def _has_hooks(layer: nn.Module) -> bool:
    return bool(layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks)


def _tensors_of(batch: Batch) -> list[Tensor]:
    numbers = [cells for cells in batch.columns.values() if isinstance(cells, Tensor)]
    has_features = batch.features and batch.features.hold_for(batch.images)
    features = [batch.features.values] if batch.features and has_features else []
    inputs = [] if batch.inputs is None else [batch.inputs]
    return [batch.images, batch.targets, batch.indices, *inputs, *numbers, *features]


def _with_tensors(example: Batch, tensors: tuple[Tensor, ...]) -> Batch:
    """The inverse of `_tensors_of`. Columns of text are left out, so a step that reads one is not recorded."""
    images, targets, indices, *others = tensors
    names = [name for name, cells in example.columns.items() if isinstance(cells, Tensor)]
    inputs, features = None if example.inputs is None else others.pop(0), None
    if example.features and len(others) > len(names):
        features = Features.of(images, others.pop(), example.features.top)
    columns = Columns(zip(names, others, strict=True))
    return Batch(images, targets, indices, columns=columns, features=features, inputs=inputs)
