"""The callbacks behind `debug=trace` and `debug=profile`."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor, nn

from ..data.datamodule import data_of
from ..models.module import ClassifierModule
from ..system.console import as_table, log
from ..system.wrapping import wrapping
from ..tasks.batch import Batch


class Trace(Callback):
    """Logs each module's output and gradient for the first batch, and for the first that has a NaN."""

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Watch every layer."""
        self.rows: list[dict[str, str]] = []
        self.first_nan = ""
        self.shown = False
        for name, layer in module.classifier.net.named_modules():
            layer.register_forward_hook(partial(self._on_output, f"{name or 'network'} ({type(layer).__name__})"))

    def on_train_batch_start(self, *_: Any) -> None:
        """Forget the batch before."""
        self.rows = []

    def _on_output(self, name: str, layer: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            self._note(name, "output", output)
            if output.requires_grad:  # a tensor's hook, as a module's fails on in-place activations
                output.register_hook(partial(self._note, name, "gradient"))

    def _note(self, name: str, kind: str, tensor: Tensor) -> None:
        low, high = (f"{end.item():.3g}" for end in tensor.detach().float().aminmax())
        facts = {"shape": "×".join(map(str, tensor.shape)), "dtype": str(tensor.dtype).removeprefix("torch.")}
        self.rows.append(
            {"module": name, "tensor": kind, **facts, "device": str(tensor.device), "min": low, "max": high}
        )
        if not self.first_nan and not tensor.isfinite().all():
            self.first_nan = f"The first NaN or infinity is in the {kind} of {name}."

    def on_after_backward(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Show the table, now that it has the gradients."""
        if not self.shown or self.first_nan:
            log.info("\n".join([f"Step {trainer.global_step + 1}:", *as_table(self.rows)]))
            self.shown = True
        if self.first_nan:
            log.warning(self.first_nan)
            self.first_nan = ""

    def on_train_end(self, *_: Any) -> None:
        """Say that it is done."""
        log.info("The trace is done. If a layer gave a NaN, a warning above names it.")


class Profile(Callback):
    """Times each part of a step, and says which key would speed up the longest."""

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Put a clock between loading and augmenting."""
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.waits: dict[str, list[float]] = defaultdict(list)  # for the device, once Python had launched all its work
        self.device, self.mark = module.device, time.perf_counter()
        self.clock = ExitStack()
        self.clock.enter_context(wrapping(data_of(trainer), "for_training", self._after_loading))

    def _after_loading(self, for_training: Callable[[Batch], Batch], batch: Batch) -> Batch:
        self._lap("loading")
        return for_training(batch)

    def _lap(self, part: str) -> None:
        launched = time.perf_counter()
        wait_for(self.device)
        now = time.perf_counter()
        self.waits[part].append(now - launched)
        self.seconds[part].append(now - self.mark)
        self.mark = now

    def on_train_batch_start(self, *_: Any) -> None:
        """The batch is on the device, and augmented."""
        self._lap("augmenting on the device")

    def on_train_batch_end(self, *_: Any) -> None:
        """The step is done."""
        self._lap("computing")

    def on_train_end(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Show the median of each part."""
        self.clock.close()
        parts = {part: median(times) for part, times in self.seconds.items()}  # the first steps warm up
        total = sum(parts.values())
        rows = [
            {"part": part, "ms a step": f"{1000 * s:.1f}", "share": f"{s / total:.0%}"} for part, s in parts.items()
        ]
        slowest = max(parts, key=parts.__getitem__)
        decodes = data_of(trainer).options.cache == "none"
        advice = {
            "loading": "Set data.cache=disk." if decodes else "Raise data.num_workers, or use augment=light.",
            "augmenting on the device": "Use augment=light or augment=none, or lower data.image_size.",
            "computing": "Lower data.image_size, add layers to model.frozen, or choose a smaller model.",
        }
        verdict = f"The bottleneck is {slowest}. {advice[slowest]}"
        if self.device.type != "cpu" and slowest != "loading":
            # A device that has finished by the time that Python has launched its last kernel was waiting for Python.
            if median(self.waits[slowest]) < 0.1 * parts[slowest]:
                verdict = (
                    f"The bottleneck is {slowest}. It is bound by launches: the GPU waits for Python, so a smaller "
                    "model gains little. Raise data.batch_size, or remove what keeps the step out of a CUDA graph."
                )
            else:
                verdict = f"The bottleneck is {slowest}. It is bound by arithmetic. {advice[slowest]}"
        log.info("\n".join(["Profile:", *as_table(rows), verdict]))


def wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize()
