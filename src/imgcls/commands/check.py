"""`imgcls check`."""

from pathlib import Path

from omegaconf import DictConfig

from ..analysis.data_check import write_check
from ..config.instantiate import instantiate_datamodule, instantiate_model_plan
from ..config.resolve import resolve_input, resolve_seed
from ..config.stored.config_file import repeat_command
from ..data.preparing.preparation import survey
from ..data.samples import raise_or_warn, stops_training
from ..runs.folder import new_run
from ..tasks.interface import ModelNeeds
from .steps.lifecycle import announce, recording


def run(cfg: DictConfig) -> Path:
    """Read the data as training would, write down what is wrong, and fail if that would stop training."""
    resolve_seed(cfg)
    plan = instantiate_model_plan(cfg)
    resolve_input(cfg, plan)
    data = instantiate_datamodule(cfg)
    inventory = survey(data, ModelNeeds(plan.expected_input(), plan.has_weights))
    with new_run(cfg.run_dir, f"check_{data.name}", inventory.listing.class_parents) as folder, recording(cfg, folder):
        announce(cfg, folder, write_check(folder, data, inventory, repeat_command(cfg)))
    skip = data.options.on_bad_image == "skip"
    raise_or_warn((finding for finding in inventory.findings if stops_training(finding, skip)), skip)
    return folder.path
