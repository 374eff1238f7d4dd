"""`imgcls train`: the whole run, from its config to its scores."""

from pathlib import Path

from omegaconf import DictConfig

from ..config.build import build
from ..config.resolve import resolve_devices
from ..config.trainer import instantiate_trainer
from ..models.accelerators import tf32
from ..training.scoring import validate_and_test
from .steps.training_run import claim_folder, config_of_first_rank, finish_run, recording_training


def run(cfg: DictConfig) -> Path:
    """config/build.py shows how the data and the module are made."""
    devices = resolve_devices(cfg)
    if not devices.is_global_zero:  # DDP runs this command again for each further rank
        cfg = config_of_first_rank(devices)
    data, module, range_test = build(cfg, devices)

    # The first `with` makes the run's folder, or reopens it. The second writes its config and split, and starts the log.
    with claim_folder(cfg, data, module, devices) as folder:
        trainer = instantiate_trainer(cfg, folder)
        with recording_training(cfg, folder, data, module, devices, range_test), tf32(cfg.tf32):
            trainer.fit(module, data, ckpt_path=folder.last if folder.last.exists() else None, weights_only=True)
            metrics = validate_and_test(trainer, module, data, folder, cfg.score_test, cfg.check_predict)
            if trainer.is_global_zero:
                finish_run(cfg, folder, trainer, data, metrics)
    return folder.path
