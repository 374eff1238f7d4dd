"""`imgcls report`."""

from dataclasses import replace
from pathlib import Path

from omegaconf import DictConfig

from ..analysis.report import write_report
from ..config.environment import shareable
from ..config.nodes import plain
from ..config.stored.config_file import load_config, repeat_command
from ..config.stored_data import instantiate_stored_data
from ..config.values import require_int
from ..data.datamodule import ImageDataModule
from ..errors import UserError
from ..inference.members import checkpoint_files
from ..models.checkpoint import read_checkpoint, restore_classifier
from ..runs.folder import RunFolder
from ..system.console import log
from ..system.files import existing_path


def run(cfg: DictConfig) -> Path:
    """Write the report of a finished run again, with its images if they can still be found."""
    folder = RunFolder(existing_path(cfg.run, "run"))
    first_suspect = require_int(cfg, "first_suspect", 1)
    started = load_config(folder)
    if (command := started.record.command) not in ("train", "crossval", "auto", "evaluate"):
        raise UserError(
            f"{folder.path} was not written by train, crossval, auto or evaluate, and only their folders have a "
            "report. For a grid or a search, name one of the runs inside it, or use `imgcls compare`."
        )
    folder.read_metrics()
    trained = (folder.folds() or [folder])[0]
    try:
        data = instantiate_stored_data(load_config(trained), trained)
        if command in ("train", "crossval"):  # their reports show the augmented images too
            _prepare(data, trained)
    except UserError as error:
        data = None
        log.warning(f"The report will have no images. {error}")
    models = {key: plain(started[key]) for key in ("checkpoint", "weights") if command == "evaluate"}
    write_report(folder, shareable(load_config(trained)), repeat_command(started), data, first_suspect, **models)
    log.info(f"Wrote {folder.report}")
    return folder.path


def _prepare(data: ImageDataModule, run: RunFolder) -> None:
    checkpoint = checkpoint_files(run.path)[0]
    classifier = restore_classifier(read_checkpoint(checkpoint), checkpoint)
    data.connect(replace(classifier.needs(), spec=None))
