"""`cuda_graph`: the training step is recorded once and then replayed, so that the GPU does not wait for Python."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn

from ..data.datamodule import ImageDataModule
from ..models.accelerators import AUTOCAST_TYPES
from ..models.column_fusion import keep_features
from ..models.losses import mask_uncertain
from ..models.module import ClassifierModule
from ..system.console import log
from ..system.wrapping import wrapping
from ..tasks.batch import Batch, Columns
from .graphs.replay import Replay

Step = Callable[[Batch], tuple[Tensor, Tensor]]


class CudaGraph(Callback):
    """Replays the augmentation, and `compute_loss` with its backward pass. The optimiser and all hooks run as usual.

    `Replay` watches what they do, whoever wrote them. Whatever a replay would get wrong takes the ordinary path, and
    the log says why. A module or an augmentation that says `can_replay = False` is not tried.
    """

    def __init__(self) -> None:
        self.replays: list[Replay] = []  # of the step, and of any augmentation
        self.example: Batch | None = None  # the batch in progress, once it has been given to `compute_loss`
        self.for_the_fit, self.for_the_batch = ExitStack(), ExitStack()

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Step in. The recording is made a batch later, once every callback has prepared the model."""
        if reason := why_not_replay(trainer, module):
            log.info(f"CUDA graph: the step takes the ordinary path, as {reason}")
            return
        step = partial(self._loss_of, module, module.compute_loss, trainer.precision)
        self.replays = [Replay("the step", step, module, module, partial(_parts_of, module))]
        data = getattr(trainer, "datamodule", None)
        if isinstance(data, ImageDataModule) and getattr(data.augmentation, "can_replay", True):
            augment = data.augment
            replay = Replay(
                "the augmentation",
                lambda images: (augment(images),),
                data,
                nn.Module(),
                lambda _: [data, data.augmentation],
            )
            self.replays.append(replay)
            self.for_the_fit.enter_context(
                wrapping(data, "augment", lambda ordinary, images: replay(lambda: (ordinary(images),), images)[0])
            )

    def on_train_epoch_start(self, *_: Any) -> None:
        """This is when callbacks unfreeze layers and change settings."""
        for replay in self.replays:
            replay.start_epoch()

    def on_train_batch_start(self, trainer: Trainer, module: ClassifierModule, *_: Any) -> None:
        """Stand in for `compute_loss`."""
        self.example = None
        if self.replays and not self.replays[0].has_stopped:
            self.for_the_batch.enter_context(wrapping(module, "compute_loss", partial(self._replay_step, module)))

    def on_train_batch_end(self, *_: Any) -> None:
        """Leave the module as it was."""
        self.for_the_batch.close()

    def on_train_end(self, *_: Any) -> None:
        """Step out, and free the graphs' memory."""
        self.for_the_batch.close()
        self.for_the_fit.close()
        for replay in self.replays:
            replay.recording = None
        self.replays, self.example = [], None

    def on_exception(self, *_: Any) -> None:
        """The same."""
        self.on_train_end()

    def _replay_step(self, module: ClassifierModule, ordinary: Step, batch: Batch) -> tuple[Tensor, ...]:
        if self.example or not (module.training and torch.is_grad_enabled()):  # a graph serves one call of each step
            return ordinary(batch)
        self.example, replay = batch, self.replays[0]
        if replay.is_due and any(map(_has_hooks, set(module.modules()) - {module.mixing})):
            replay.stop("a layer has a hook, which a replay would not call")
        numbers = [cells for cells in batch.columns.values() if isinstance(cells, Tensor)]
        cached = module.classifier.cached
        features = [cached.values] if cached and cached.hold_for(batch.images) else []
        tensors = [batch.images, batch.targets, batch.indices, *batch.inputs.values(), *numbers, *features]
        return replay(partial(ordinary, batch), *tensors)

    def _loss_of(self, module: ClassifierModule, step: Step, precision: str, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        """The step, as a function of those tensors alone. So one that reads a column of text is not recorded."""
        assert self.example
        images, targets, indices, *others = tensors
        inputs = {name: others.pop(0) for name in self.example.inputs}
        numbers = {name: others.pop(0) for name, cells in self.example.columns.items() if isinstance(cells, Tensor)}
        classifier, cached, dtype = module.classifier, module.classifier.cached, AUTOCAST_TYPES[precision]
        if cached and others:
            classifier.cached = cached._replace(values=others.pop(), images=images, version=images._version)
        try:
            with torch.autocast(module.device.type, dtype, enabled=dtype is not None, cache_enabled=False):
                return step(Batch(images, targets, indices, columns=Columns(numbers), inputs=inputs))
        finally:
            classifier.cached = cached


def why_not_replay(trainer: Trainer, module: ClassifierModule) -> str:
    """The first reason that is known before any batch, or nothing."""
    is_compiled = any(getattr(layer, "_compiled_call_impl", None) for layer in module.modules())
    reasons = {
        "the device is no CUDA GPU": not has_graphs(module.device),
        "several ranks or GPUs share each step": trainer.world_size > 1 or len(module.parallel_gpus) > 1,
        "the module runs the optimiser itself": not module.automatic_optimization,
        "the module says can_replay = False": not getattr(module, "can_replay", True),
        "the network is compiled": is_compiled,
        "anomalies are being detected": torch.is_anomaly_enabled(),
        f"the precision is {trainer.precision}": trainer.precision not in AUTOCAST_TYPES,
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def has_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


def _parts_of(module: ClassifierModule, with_network: bool) -> list[object]:
    """Without the classifier itself, whose temperature and records change and play no part in a step."""
    beside = [child for child in module.children() if child is not module.classifier]
    within = list(module.classifier.children()) if with_network else []
    return [module, *(layer for child in beside + within for layer in child.modules())]


def _has_hooks(layer: nn.Module) -> bool:
    before = [hook for hook in layer._forward_pre_hooks.values() if hook not in (keep_features, mask_uncertain)]
    return bool(before or layer._forward_hooks or layer._backward_hooks)
