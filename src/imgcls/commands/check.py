"""`imgcls check`."""

from pathlib import Path

from omegaconf import DictConfig

from ..analysis.data_check import write_check
from ..data.samples import raise_or_warn, stops_training
from ..runs.folder import new_run
from .build.data import build_data, settle_preprocess, settle_seed
from .build.model import ModelPlan
from .config.stored import repeat_command
from .lifecycle import announce, recording


def run(cfg: DictConfig) -> Path:
    settle_seed(cfg)
    data = build_data(cfg)
    inventory = data.survey(settle_preprocess(cfg, data, ModelPlan(cfg).expected_input()))
    with new_run(cfg.run_dir, f"check_{data.name}", data.listing.class_parents) as folder, recording(cfg, folder):
        announce(cfg, folder, write_check(folder, data, repeat_command(cfg)))
    skip = data.options.on_bad_image == "skip"
    raise_or_warn((finding for finding in inventory.findings if stops_training(finding, skip)), skip)
    return folder.path
