"""The data of a stored run, and the images that a stored model has learned from."""

from pathlib import Path

import numpy as np
from omegaconf import DictConfig, OmegaConf

from ..data.datamodule import ImageDataModule
from ..data.store.cache import load_thumbnails
from ..errors import UserError
from ..images.fingerprints import ImageSet, TrainingRecord
from ..inference.members import checkpoint_files
from ..models.checkpoint import read_checkpoint, restore_classifier, training_record
from ..runs.folder import RunFolder
from ..system.console import log
from .instantiate import instantiate_datamodule
from .nodes import plain
from .stored.config_file import load_config
from .stored.received import require_fitting_targets

_INHERITING_KEYS = ("init_from", "module.teacher")


def instantiate_stored_data(cfg: DictConfig, run: RunFolder) -> ImageDataModule:
    """The run may be a stranger's."""
    require_fitting_targets(cfg, ["data", "augment"], run.path)
    return instantiate_datamodule(cfg, run.read_splits() if run.split.exists() else None)


def run_of(checkpoint: Path) -> RunFolder | None:
    folder = RunFolder(checkpoint.parent.parent)
    return folder if checkpoint.parent == folder.best.parent and folder.split.exists() else None


def split_to_resume(cfg: DictConfig) -> dict[str, str] | None:
    """That of the run, once it has learned from it. A cross-validation or a search has that of its first job."""
    runs = [RunFolder(Path(cfg.resume, job)) for job in ("", "fold_0", "trial_00")] if cfg.get("resume") else []
    return next((run.read_splits() for run in runs if run.last.exists() and run.split.exists()), None)


def inherited_images(cfg: DictConfig) -> ImageSet:
    """What the starting weights and the teacher have learned from. A run that is resumed has that in last.ckpt."""
    if cfg.get("resume") and (last := RunFolder(Path(cfg.resume)).last).exists():
        if "learned_from" in (content := read_checkpoint(last)):
            return training_record(content).inherited
        return _inherited_by_older_run(cfg, {last})
    images = ImageSet()
    for key in _INHERITING_KEYS:
        if source := plain(OmegaConf.select(cfg, key)):
            for file in checkpoint_files(source, key):
                images |= record_of(file).images
    return images


def record_of(checkpoint: Path, descendants: set[Path] | None = None) -> TrainingRecord:
    """A checkpoint of format 1 or 2 has no record, so one is made from its run's split and data."""
    content, run = read_checkpoint(checkpoint), run_of(checkpoint)
    if "learned_from" in content:
        return training_record(content)
    if run is None:
        log.warning(f"{checkpoint} does not record what it learned from. To keep that out of scores, give its run.")
        return TrainingRecord()
    cfg, trained = load_config(run), {image_id for image_id, split in run.read_splits().items() if split == "train"}
    inherited = _inherited_by_older_run(cfg, {checkpoint, *(descendants or ())})
    classifier = restore_classifier(content, checkpoint)
    if classifier.preprocess.takes_points:
        return TrainingRecord()
    try:
        data = instantiate_stored_data(cfg, run)
        listed = data.make_listing(classifier.needs()).samples
        samples = [sample for sample in listed if sample.id in trained and not sample.fault]
        store = load_thumbnails([data.source(sample) for sample in samples], classifier.preprocess)
        rows = np.flatnonzero([not facts.error for facts in store.facts])
        found = ImageSet(store.fingerprints(rows), frozenset(trained - {samples[row].id for row in rows}))
    except UserError:
        found = ImageSet(ids=frozenset(trained))
    if found.ids:
        log.info(f"{len(found.ids):,} training images of {run.path} are gone, so they are recognised by their names.")
    return TrainingRecord(inherited, found)


def _inherited_by_older_run(cfg: DictConfig, descendants: set[Path]) -> ImageSet:
    """Its donor and its teacher may be gone."""
    images = ImageSet()
    for key in _INHERITING_KEYS:
        if (source := plain(OmegaConf.select(cfg, key))) and Path(source).exists():
            for file in set(checkpoint_files(source, key)) - descendants:
                images |= record_of(file, descendants).images
    return images
