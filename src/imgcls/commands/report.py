"""`imgcls report`."""

from pathlib import Path

from hydra.utils import get_object
from omegaconf import DictConfig

from ..analysis.report import write_report
from ..data.datamodule import ImageDataModule
from ..errors import UserError
from ..inference.members import checkpoint_files
from ..models.checkpoint import load_classifier
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.files import PACKAGE, existing_path
from .build.data import build_stored_data, settle_preprocess
from .build.objects import blaming
from .config.stored import load_config, plain, repeat_command


def run(cfg: DictConfig) -> Path:
    folder = RunFolder(existing_path(cfg.run, "run"))
    started = load_config(folder)
    if started.record.command not in ("train", "crossval"):
        raise UserError(f"{folder.path} is no run or cross-validation. Name one of those, or use `imgcls compare`.")
    folder.read_metrics()
    trained = (folder.folds() or [folder])[0]
    try:
        data = _load_data(trained)
    except UserError as error:
        data = None
        log.warning(f"The report will have no images. {error}")
    write_report(folder, plain(load_config(trained)), repeat_command(started), data)
    log.info(f"Wrote {folder.report}")
    return folder.path


def _load_data(run: RunFolder) -> ImageDataModule:
    stored = load_config(run)
    # The run may be a stranger's, and building its augmentation calls what it names.
    if not all(_is_augmentation(target) for target in _targets(plain(stored.augment))):
        raise UserError(f"Its augmentation is not from {PACKAGE.name}.data or albumentations.")
    data = build_stored_data(stored)
    data.load(settle_preprocess(stored, data, load_classifier(checkpoint_files(run.path)[0]).preprocess))
    return data


def _targets(node: object) -> list[str]:
    if isinstance(node, dict):
        return [str(value) for key, value in node.items() if key == "_target_"] + _targets(list(node.values()))
    return [target for item in node for target in _targets(item)] if isinstance(node, list) else []


def _is_augmentation(target: str) -> bool:
    if not target.startswith((f"{PACKAGE.name}.data.", "albumentations.")):
        return False
    with blaming("augment"):
        found = get_object(target)
    kinds = {kind.__name__ for kind in getattr(found, "__mro__", ())}
    return bool(kinds & {"Augmentation", "BasicTransform", "BaseCompose"})
