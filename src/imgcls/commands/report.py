"""`imgcls report`."""

from pathlib import Path

from omegaconf import DictConfig

from ..analysis.report import write_report
from ..data.datamodule import ImageDataModule
from ..errors import UserError
from ..inference.members import checkpoint_files
from ..models.checkpoint import read_checkpoint, restore_classifier
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.files import existing_path
from .config.stored import load_config, plain, repeat_command
from .stored_data import instantiate_stored_data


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
    data, checkpoint = instantiate_stored_data(load_config(run)), checkpoint_files(run.path)[0]
    data.load_for(restore_classifier(read_checkpoint(checkpoint), checkpoint).preprocess, has_weights=True)
    return data
