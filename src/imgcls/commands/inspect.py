"""`imgcls inspect`."""

from datetime import timedelta
from pathlib import Path

from omegaconf import DictConfig

from ..analysis.inspection import layer_table, time_training
from ..config.resolve import resolve_devices
from ..config.values import require_int
from ..models.sizing import step_memory
from ..system.console import log, say
from ..training.trial import Trial
from .steps.training_run import log_recipe
from .train import build


def run(cfg: DictConfig) -> Path:
    devices = resolve_devices(cfg)
    data, module, _ = build(cfg, devices)
    classifier = module.classifier
    log_recipe(cfg, data, module, devices)
    say(layer_table(classifier, require_int(cfg, "depth", 1)))

    device = devices.strategy.root_device
    fixed, per_image = step_memory(classifier, device)
    activations = per_image * cfg.data.batch_size
    log.info(
        f"Memory for a batch of {cfg.data.batch_size}: {(fixed + activations) / 1e6:,.0f} MB ({fixed / 1e6:,.0f} MB of "
        f"weights, gradients and optimiser state, {activations / 1e6:,.0f} MB of activations)"
    )
    epochs = cfg.trainer.max_epochs
    step, total = time_training(Trial(module, data, device), epochs, devices.world_size)
    log.info(
        f"A step takes {1000 * step:,.0f} ms. Estimated training time for {epochs} epochs: "
        f"{timedelta(seconds=round(total))} ({total:,.0f} s), start-up and the report apart"
    )
    return Path()
