"""`imgcls train`: the whole run, from its config to its scores."""

from pathlib import Path

from omegaconf import DictConfig

from ..config.instantiate import (
    instantiate_callbacks,
    instantiate_classifier,
    instantiate_data,
    instantiate_model_plan,
    instantiate_module,
    instantiate_trainer,
    require_validation_split,
)
from ..config.own_optimizer import require_keys_are_read
from ..config.resolve import resolve_devices, resolve_input, resolve_recipe, resolve_seed
from ..config.stored_data import inherited_images
from ..training.scoring import validate_and_test
from .training_run import claim_folder, config_of_first_rank, finish_run, recording_training


def run(cfg: DictConfig) -> Path:
    """Each `resolve_` step replaces the `auto` values that have just become known. The others only read `cfg`."""
    devices = resolve_devices(cfg)
    if not devices.is_global_zero:  # DDP runs this command again for each further rank
        cfg = config_of_first_rank(devices)
    resolve_seed(cfg)

    # The weights say which images they expect, and the data says how many outputs the network needs.
    plan = instantiate_model_plan(cfg)
    resolve_input(cfg, plan)
    data = instantiate_data(cfg, plan, inherited_images(cfg))
    classifier = instantiate_classifier(cfg, plan, data)
    range_test = resolve_recipe(cfg, data, classifier, devices)
    module = instantiate_module(cfg, classifier, data)
    if devices.is_global_zero:
        require_keys_are_read(cfg, module, data)
    callbacks = instantiate_callbacks(cfg)
    require_validation_split(cfg, data, callbacks)

    with claim_folder(cfg, data, module, devices) as folder:
        trainer = instantiate_trainer(cfg, callbacks, folder)
        with recording_training(cfg, folder, data, module, devices, range_test):
            last = folder.last if folder.last.exists() else None
            trainer.fit(module, data, ckpt_path=last, weights_only=True)
            metrics = validate_and_test(trainer, module, data, folder, cfg.score_test, cfg.check_predict)
            if trainer.is_global_zero:
                finish_run(cfg, folder, trainer, data, metrics)
    return folder.path
