"""`predict unknown=true`: flags images whose embedding is far from those of the training images."""

import shlex
import zipfile

import numpy as np
import torch
import yaml
from torch import Tensor

from ..errors import UserError
from ..models.checkpoint import weights_digest
from ..runs.folder import RunFolder
from ..system.files import PACKAGE
from ..tables.writer import read_written_table
from .members import Member
from .predictor import Outputs, Predictor

FALSE_ALARMS = 0.05  # the share of the validation images that lie beyond the threshold
_NEIGHBOURS = 3
_FEWEST_VALIDATION_IMAGES = 5


class UnknownDetector:
    """Each model has a threshold of its own. An image is unknown when at least half of the models find it so."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.known, self.thresholds = [], []
        self.judged = self.flagged = 0  # images so far
        for member in predictor.members:
            training, validation = _read_known_images(member)
            self.known.append(training)
            self.validation_images = len(validation)
            self.thresholds.append(_distances(validation, training).quantile(1 - FALSE_ALARMS, interpolation="higher"))

    def flags_of(self, outputs: Outputs) -> list[bool | None]:
        """The same for a batch that has been through the models, with None where an image cannot be read."""
        if all(outputs.errors):
            return [None] * len(outputs.errors)
        members = zip(outputs.embeddings, self.known, self.thresholds, strict=True)
        votes = torch.stack([_distances(embeddings, known) > threshold for embeddings, known, threshold in members])
        is_unknown = (votes.float().mean(dim=0) >= 0.5).tolist()
        self.judged, self.flagged, flags = (
            self.judged + len(is_unknown),
            self.flagged + sum(is_unknown),
            iter(is_unknown),
        )
        return [None if error else next(flags) for error in outputs.errors]

    def verdict(self) -> str:
        """Whether more images were unknown than luck explains, in these images and in those that set the threshold."""
        from scipy.stats import betabinom

        above = int(FALSE_ALARMS * (self.validation_images - 1)) + 1  # the threshold's rank, from the top
        luck = betabinom.sf(self.flagged - 1, self.judged, above, self.validation_images + 1 - above)
        share = f"{self.flagged:,} of {self.judged:,} images ({self.flagged / max(1, self.judged):.1%}) are unknown."
        if luck < 0.01:
            return (
                f"{share} That is more than the expected {FALSE_ALARMS:.0%}, so these images differ from the training "
                "images. Label some of them, and check the model with `imgcls evaluate`."
            )
        return f"{share} That is not clearly more than the {FALSE_ALARMS:.0%} that is expected of familiar images."


def _distances(embeddings: Tensor, known: Tensor) -> Tensor:
    """The mean cosine distance from each embedding to its nearest known ones."""
    similarities = torch.nn.functional.normalize(embeddings) @ known.T
    return 1 - similarities.topk(min(_NEIGHBOURS, len(known))).values.mean(dim=1)


def _read_known_images(member: Member) -> tuple[Tensor, Tensor]:
    run = RunFolder(member.path.parent.parent)
    if not run.config.exists() and not run.known_images.exists():
        raise UserError(f"unknown=true needs a run's folder, and {member.path} is not in one. Give runs/NAME.")
    if member.classifier.preprocess.takes_points:
        raise UserError("unknown=true compares images, and this model classifies points (x, y). Remove the key.")
    try:
        with np.load(run.known_images) as stored:
            digest, training, validation = str(stored["weights"]), stored["train"], stored["val"]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        lack = f"unknown=true needs the embeddings of known images, which {run.path} lacks."
        raise UserError(f"{lack} {_how_to_get_embeddings(run)}") from error
    if digest != weights_digest(member.classifier):
        fix = _how_to_get_embeddings(run) if member.path == run.best else f"Give checkpoint={run.path}."
        raise UserError(f"The embeddings in {run.path} are not those of {member.path}. {fix}")
    if len(validation) < _FEWEST_VALIDATION_IMAGES:
        raise UserError(
            f"unknown=true takes its threshold from at least {_FEWEST_VALIDATION_IMAGES} validation images, and "
            f"{run.path} has the embeddings of {len(validation)}. Train with more of them."
        )
    return torch.from_numpy(training).float(), torch.from_numpy(validation).float()


def _how_to_get_embeddings(run: RunFolder) -> str:
    """A resume stores them, but only if the run ends by scoring a whole validation split."""
    if run.last.exists() and run.split.exists() and run.config.exists():
        has_validation = any(row["split"] == "val" for row in read_written_table(run.split))
        batches = yaml.safe_load(run.config.read_bytes())["trainer"].get("limit_test_batches")
        if has_validation and not isinstance(batches, int):
            return f"To get them, run: {PACKAGE.name} train resume={shlex.quote(str(run.path))}"
    return (
        "A run stores them when it ends, if it has a validation split. Train a new model, not from this run's "
        "weights, with data.val_fraction=0.2 and without debug= or trainer.limit_test_batches."
    )
