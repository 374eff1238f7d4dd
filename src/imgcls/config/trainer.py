"""From the config to the Trainer and its callbacks."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint, ProgressBar

from ..data.preparing.prepared import PreparedData
from ..errors import UserError
from ..runs.folder import RunFolder
from ..training.batch_norm import TimmSyncBatchNorm
from ..training.checkpoint_io import AtomicCheckpointIO
from ..training.checkpoints import Checkpoints
from ..training.cuda_graph import CudaGraph
from ..training.exact_resume import ExactResume
from ..training.fit_head import FitHead
from ..training.frozen_cache import FrozenCache
from ..training.guards import KeepSigtermHandler, RequireMixing, StopOnNan
from ..training.history import History
from ..training.progress import Progress
from .nodes import plain
from .targets import checking_keys, instantiate_partial
from .values import require_number

# Where we differ from Lightning's defaults. Each can be set, as in +trainer.num_sanity_val_steps=2.
_TRAINER_DEFAULTS = {
    "_target_": "pytorch_lightning.Trainer",  # for a file of the group that names none
    "enable_progress_bar": False,  # callbacks.progress shows one for the whole run
    "enable_model_summary": False,  # `imgcls inspect` prints one
    "enable_autolog_hparams": False,  # they are logged at the end, with the scores
    "num_sanity_val_steps": 0,
}


def trainer_arguments(cfg: DictConfig, folder: RunFolder) -> dict[str, Any]:
    """The callbacks and the plug-ins."""
    callbacks = instantiate_callbacks(cfg, folder.path)
    arguments: dict[str, Any] = {
        "plugins": [AtomicCheckpointIO(), *([TimmSyncBatchNorm()] if cfg.trainer.sync_batchnorm else [])]
    }
    if any(isinstance(callback, ProgressBar) for callback in callbacks) or cfg.trainer.get("enable_progress_bar"):
        callbacks = [callback for callback in callbacks if not isinstance(callback, Progress)]  # one bar is enough
        arguments["enable_progress_bar"] = True
    return arguments | {"callbacks": callbacks}


def instantiate_callbacks(cfg: DictConfig, folder: Path = Path()) -> list[Callback]:
    """Those that every run has, and those of the `callbacks` group. Their order does not matter."""
    callbacks = [ExactResume(cfg.seed), KeepSigtermHandler(), StopOnNan(), RequireMixing(), History()]
    if cfg.model.cache_frozen:
        callbacks.append(FrozenCache())
    if cfg.model.fit_head:
        callbacks.append(FitHead())
    if cfg.cuda_graph is True:
        callbacks.append(CudaGraph())
    minutes = None if cfg.get("checkpoint_minutes") is None else require_number(cfg, "checkpoint_minutes", "or null")
    # What a kind of callback gets from the run, unless its own keys say otherwise.
    defaults: dict[Any, dict[str, Any]] = {
        Checkpoints: {"minutes": minutes},
        ModelCheckpoint: {"dirpath": folder / "checkpoints/lightning"},
    }
    for name, node in (cfg.get("callbacks") or {}).items():
        if node:
            make = instantiate_partial(node, f"callbacks.{name}")
            given = {key: value for key, value in defaults.get(make.func, {}).items() if make.keywords.get(key) is None}
            with checking_keys(f"callbacks.{name}", node):
                callbacks.append(make(**given))
    return callbacks


def trainer_keys(cfg: DictConfig) -> dict[str, Any]:
    keys = _TRAINER_DEFAULTS | plain(cfg.trainer)
    if clashes := keys.keys() & {"callbacks", "logger", "default_root_dir", "plugins", "overfit_batches"}:
        raise UserError(f"trainer.{clashes.pop()} is set by the project: see callbacks=, logger=, run_dir= and debug=.")
    if keys["strategy"] == "dp":  # Lightning drives one GPU, and the module spreads each batch over all of them
        keys |= {"strategy": "auto", "devices": parallel_gpus(cfg)[:1] or 1}
    return keys


def parallel_gpus(cfg: DictConfig) -> list[int]:
    """Those of `trainer=dp`."""
    return list(cfg.trainer.devices) if (cfg.trainer.strategy, cfg.trainer.accelerator) == ("dp", "cuda") else []


def require_validation_split(cfg: DictConfig, data: PreparedData, callbacks: list[Callback]) -> None:
    """Refuse the settings that would do nothing without one, and a test that would have no image left."""
    if cfg.score_test:
        data.require_unseen_test()
    if cfg.metric_floor is not None:
        require_number(cfg, "metric_floor", "such as 0.8", least=None)
    stops_early = any(isinstance(each, EarlyStopping) and each.monitor.startswith("val_") for each in callbacks)
    for name, used in {"metric_floor": cfg.metric_floor is not None, "early stopping": stops_early}.items():
        if used and not data.count("val"):
            raise UserError(f"{name} needs a validation split. Remove it, or raise data.val_fraction above 0.")
