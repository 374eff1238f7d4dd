"""`imgcls inspect`."""

from datetime import timedelta
from pathlib import Path

from omegaconf import DictConfig

from ..analysis.inspection import layer_table, time_training
from ..system.console import log, say
from ..training.sizing import step_memory
from ..training.trial import Trial
from .build.objects import whole_number
from .build.trainer import settle_devices
from .build.training import build_training


def run(cfg: DictConfig) -> Path:
    devices = settle_devices(cfg)
    training = build_training(cfg, devices)
    classifier, device = training.module.classifier, devices.strategy.root_device
    say(layer_table(classifier, whole_number(cfg, "depth", 1)))

    fixed, per_image = step_memory(classifier, device)
    activations = per_image * cfg.data.batch_size
    log.info(
        f"Memory for a batch of {cfg.data.batch_size}: {(fixed + activations) / 1e6:,.0f} MB ({fixed / 1e6:,.0f} MB of "
        f"weights, gradients and optimiser state, {activations / 1e6:,.0f} MB of activations)"
    )
    epochs = cfg.trainer.max_epochs
    step, total = time_training(Trial(training.module, training.data, device), epochs, devices.world_size)
    log.info(
        f"A step takes {1000 * step:,.0f} ms. Estimated training time for {epochs} epochs: "
        f"{timedelta(seconds=round(total))} ({total:,.0f} s), start-up and the report apart"
    )
    return Path()
