"""A network's layers, and how long training it will take."""

import io
import math
import time
from collections.abc import Iterator
from itertools import islice

import torch
from pytorch_lightning.utilities import move_data_to_device

from ..data.batching.batches import plain_batches
from ..models.accelerators import autocast
from ..models.classifier import Classifier
from ..training.trial import Trial

_WARM_UP, _TIMED_SECONDS = 3, 4.0


def layer_table(classifier: Classifier, depth: int) -> str:
    import torchinfo

    columns = ("output_size", "num_params", "mult_adds", "trainable")
    shape = (1, *classifier.preprocess.input_shape)
    summary = torchinfo.summary(
        classifier.net,
        shape,
        col_names=columns,
        col_width=18,
        depth=depth,
        device="cpu",
        verbose=0,
        row_settings=["var_names"],
    )
    for layer in summary.summary_list:
        if isinstance(layer.module, torch.nn.Linear) and layer.executed:  # torchinfo counts one token of each image
            extra = layer.macs * (math.prod(layer.output_size[1:-1]) - 1)
            layer.macs += extra
            summary.total_mult_adds += extra
    return str(summary)


def time_training(trial: Trial, epochs: int, devices: int) -> tuple[float, float]:
    """Seconds for one step, and for all the epochs with their validation and checkpoints."""
    data, model = trial.data, trial.module.classifier
    step = _seconds_each(trial.steps())
    steps = math.ceil(len(data.train_dataloader()) / devices)

    @torch.inference_mode()
    def scoring() -> Iterator[torch.Tensor]:
        batch = next(plain_batches(data.prepared, data.prepared.indices("train"), data.batch_size))
        while True:
            moved = move_data_to_device(batch, trial.device)
            with autocast(trial.device.type, model.precision):
                logits = trial.module.eval()(moved.images, **moved.inputs)
            yield logits.sum()

    batches = math.ceil(data.prepared.count("val") / data.batch_size / devices)
    validation = batches * _seconds_each(scoring(), 1.0) if batches else 0.0
    started = time.perf_counter()
    torch.save([model.state_dict(), trial.optimizer.state_dict()], io.BytesIO())
    saving = 2 * (time.perf_counter() - started)  # as long again to reach the disk
    return step, epochs * (steps * step + validation + saving)


def _seconds_each(results: Iterator[torch.Tensor], duration: float = _TIMED_SECONDS) -> float:
    for result in islice(results, _WARM_UP):
        result.item()
    started, count = time.perf_counter(), 0
    while count < 3 or time.perf_counter() - started < duration:
        result, count = next(results), count + 1
    result.item()  # waits for the device
    return (time.perf_counter() - started) / count
