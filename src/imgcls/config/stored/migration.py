"""Brings the config of a run that an earlier release wrote up to date, so that the run goes on as it began."""

from omegaconf import DictConfig

from ...runs.folder import FORMAT_VERSION
from ...system.files import PACKAGE
from ..nodes import plain, set_text


def migrate_config(cfg: DictConfig, version: int) -> None:
    if version < 2:
        _from_format_1(cfg)
    if version < 3:
        _from_format_2(cfg)
    if "group_duplicates" in cfg.get("data", {}) and "pixel_order" not in cfg.data:
        cfg.data.pixel_order = "interleaved"  # the only order that was read
    if "group_duplicates" in cfg.get("data", {}):  # so that the jobs that have not begun draw the same split
        cfg.data.setdefault("group_shots", False)
    cfg.get("data", {}).pop("grouping_version", None)  # the run's split.csv says what that did
    if "keep_columns" in cfg.get("data", {}):  # a table's run from before this key took -999 for a value
        cfg.data.setdefault("missing_values", [])
    if "candidates" in cfg:
        cfg.setdefault("refit", False)
    cfg.record.format_version = FORMAT_VERSION


def _from_format_1(cfg: DictConfig) -> None:
    if "group_duplicates" in cfg.get("data", {}):
        cfg.data.setdefault("value_range", None)  # deep images had no measured scale
    if "loss" in cfg:
        cfg.model.update(tune_top=None, fit_head=False, cache_frozen=False)
        # A loss's parameters were not trained then, and the stored optimiser has no state for them.
        cfg.record.loss_is_frozen = True
        cfg.module, cfg.metric_mode = {"_target_": f"{PACKAGE.name}.models.module.ClassifierModule"}, None
        cfg.record.choices.module = "default"


def _from_format_2(cfg: DictConfig) -> None:
    if "group_duplicates" in cfg.get("data", {}):
        if extra := plain(cfg.data.get("extra")):  # the top folders were the classes
            entries = [
                each if isinstance(each, dict) else {"table": each}
                for each in (extra if isinstance(extra, list) else [extra])
            ]
            set_text(cfg, "data.extra", [entry | {"class_depth": 1} for entry in entries])
        cfg.data.setdefault("group_column", None)
        cfg.data.update(classes_as_typed=True, on_lost_content="warn")
    if "loss" in cfg:
        cfg.update(check_predict=True, cuda_graph=False, tf32=False)
        cfg.data.on_device, cfg.model.layer_decay = False, 1.0
        if cfg.module._target_.endswith(".compat.training.FixedLossModule"):  # of format 1, and resumed since
            cfg.module._target_, cfg.record.loss_is_frozen = f"{PACKAGE.name}.models.module.ClassifierModule", True
        if str(cfg.metric).endswith("quadratic_kappa"):
            cfg.data.class_order = "natural"
