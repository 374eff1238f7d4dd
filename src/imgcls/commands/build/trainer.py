"""Lightning's Trainer, with its devices, callbacks and logger."""

import logging
import os
import warnings
from typing import Any

from omegaconf import DictConfig
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from ...errors import UserError
from ...runs.folder import RunFolder
from ...training.checkpoints import AtomicCheckpointIO
from ...training.devices import choose_accelerator, choose_gpus
from ...training.guards import KeepSigtermHandler, StopOnNan
from ...training.history import History
from ..config.stored import plain, set_text
from .objects import blaming, make

_DEFAULTS: dict[str, Any] = {
    "enable_progress_bar": False,  # callbacks.progress shows one for the whole run
    "enable_model_summary": False,  # `imgcls inspect` prints one
    "num_sanity_val_steps": 0,
    "use_distributed_sampler": False,  # our samplers share out whole batches
}
_OUR_KEYS = ("sync_batchnorm", "precision")


def settle_devices(cfg: DictConfig) -> Trainer:
    """Resolve the device keys. The bare Trainer that it returns knows this process's device and rank."""
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    logging.getLogger("lightning_fabric.utilities").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)  # about settings that we choose on purpose
    warnings.filterwarnings(
        "ignore", ".*(LeafSpec|sync_dist=True|ReduceLROnPlateau conditioned|Total length of `list`).*"
    )
    trainer = cfg.trainer
    trainer.accelerator = choose_accelerator(trainer.accelerator)
    if trainer.accelerator == "cpu":  # Lightning sets this, and each optimiser step then looks for NVIDIA's library
        os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", None)
    if trainer.accelerator == "cuda":
        trainer.devices = choose_gpus(plain(trainer.devices))
    elif trainer.devices == "auto":
        trainer.devices = 1
    elif trainer.devices != 1 and not str(trainer.strategy).startswith("ddp"):
        raise UserError(
            f"trainer.devices={trainer.devices} cannot be met: this machine has no CUDA GPU. "
            "Set trainer.devices=1, or try several processes with trainer=ddp_cpu."
        )
    return _trainer(cfg, logger=False, enable_checkpointing=False)


def parallel_gpus(cfg: DictConfig) -> list[int]:
    return list(cfg.trainer.devices) if (cfg.trainer.strategy, cfg.trainer.accelerator) == ("dp", "cuda") else []


def build_callbacks(cfg: DictConfig) -> list[Callback]:
    chosen = [make(node, f"callbacks.{name}") for name, node in (cfg.get("callbacks") or {}).items() if node]
    return [KeepSigtermHandler(), StopOnNan(), History(), *chosen]


def build_trainer(cfg: DictConfig, run: RunFolder) -> Trainer:
    set_text(cfg, "run_dir", str(run.path))  # a logger's keys may refer to it
    logger = False
    if cfg.get("logger"):
        with blaming("logger"):
            logger = make(cfg.logger, "logger", _partial_=True)(save_dir=str(run.path))
    if cfg.trainer.get("deterministic"):
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    own = {"default_root_dir": run.path, "plugins": [AtomicCheckpointIO()], "precision": cfg.trainer.precision}
    return _trainer(cfg, callbacks=build_callbacks(cfg), logger=logger, **own)


def _trainer(cfg: DictConfig, **own: Any) -> Trainer:
    settings = _DEFAULTS | {key: value for key, value in plain(cfg.trainer).items() if key not in _OUR_KEYS}
    if settings["strategy"] == "dp":  # Lightning drives one GPU, and the module spreads each batch over all
        settings |= {"strategy": "auto", "devices": parallel_gpus(cfg)[:1] or 1}
    if clashes := settings.keys() & {"callbacks", "logger", "default_root_dir", "plugins", "overfit_batches"}:
        raise UserError(f"trainer.{clashes.pop()} is set by the project: see callbacks=, logger=, run_dir= and debug=.")
    if settings["use_distributed_sampler"]:
        raise UserError("trainer.use_distributed_sampler must stay false: the project's samplers do that job.")
    with blaming("trainer", MisconfigurationException):
        return Trainer(**(settings | own))
