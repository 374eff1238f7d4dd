"""`predict unknown=true`: flags images whose embedding, or whose colours and edges, are far from those of the training images."""

import shlex
import zipfile

import numpy as np
import torch
import yaml
from torch import Tensor
from torch.nn.functional import normalize

from ..errors import UserError
from ..images.sketches import sketch_inputs
from ..models.checkpoint import weights_digest
from ..runs.folder import RunFolder
from ..system.files import PACKAGE
from .members import Member
from .predictor import Outputs, Predictor

FALSE_ALARMS = 0.05  # the share of the validation images that lie beyond a threshold
_BY_SKETCHES = 0.01  # of those. A weak network sees nothing odd in a black square, and its colours and edges tell
_NEIGHBOURS = 3
_FEWEST_VALIDATION_IMAGES = 5


class _Range:
    """How far from the training images all but a share of the validation images lie."""

    def __init__(self, training: np.ndarray, validation: np.ndarray, share: float) -> None:
        self.known, self.images = normalize(torch.from_numpy(training).float()), len(validation)
        self.threshold = self._distances(torch.from_numpy(validation)).quantile(1 - share, interpolation="higher")
        self.rank = int(share * (self.images - 1)) + 1  # of the threshold, from the top

    def excludes(self, features: Tensor) -> Tensor:
        return self._distances(features) > self.threshold

    def _distances(self, features: Tensor) -> Tensor:
        """The mean cosine distance from each image to its nearest known ones."""
        similarities = normalize(features.float()) @ self.known.T
        return 1 - similarities.topk(min(_NEIGHBOURS, len(self.known))).values.mean(dim=1)


class UnknownDetector:
    """Each model has ranges of its own. An image is unknown when at least half of the models find it so."""

    def __init__(self, predictor: Predictor) -> None:
        self.ranges = [_read_ranges(member) for member in predictor.members]
        self.judged = self.flagged = 0  # images so far

    def flags_of(self, outputs: Outputs) -> list[bool | None]:
        """For a batch that has been through the models, with None where an image cannot be read."""
        if all(outputs.errors):
            return [None] * len(outputs.errors)
        votes = []
        for (own, sketched), embeddings, pixels in zip(self.ranges, outputs.embeddings, outputs.pixels, strict=True):
            votes.append(own.excludes(embeddings))
            if sketched:
                votes[-1] |= sketched.excludes(torch.from_numpy(sketch_inputs(pixels.numpy())))
        is_unknown = (torch.stack(votes).float().mean(dim=0) >= 0.5).tolist()
        self.judged += len(is_unknown)
        self.flagged += sum(is_unknown)
        flags = iter(is_unknown)
        return [None if error else next(flags) for error in outputs.errors]

    def verdict(self) -> str:
        """Whether more images were unknown than luck explains, in these images and in those that set the threshold."""
        from scipy.stats import betabinom

        above, images = sum(each.rank for each in self.ranges[0] if each), self.ranges[0][0].images
        luck = betabinom.sf(self.flagged - 1, self.judged, above, images + 1 - above)
        share = f"{self.flagged:,} of {self.judged:,} images ({self.flagged / max(1, self.judged):.1%}) are unknown."
        if luck < 0.01:
            return (
                f"{share} That is more than the expected {FALSE_ALARMS:.0%}, so these images differ from the training "
                "images. Label some of them, and check the model with `imgcls evaluate`."
            )
        return f"{share} That is not clearly more than the {FALSE_ALARMS:.0%} that is expected of familiar images."


def _read_ranges(member: Member) -> tuple[_Range, _Range | None]:
    """Of the embeddings, and of the sketches, which a run of an earlier release lacks."""
    run = RunFolder(member.path.parent.parent)
    if not run.config.exists() and not run.known_images.exists():
        raise UserError(f"unknown=true needs a run's folder, and {member.path} is not in one. Give runs/NAME.")
    if member.classifier.preprocess.takes_points:
        raise UserError("unknown=true compares images, and this model classifies points (x, y). Remove the key.")
    if member.classifier.feature_count == 1:
        raise UserError("unknown=true does not work with this model, as it has no embedding to compare.")
    try:
        with np.load(run.known_images) as stored:
            digest, training, validation = str(stored["weights"]), stored["train"], stored["val"]
            sketches = stored.get("train_sketches"), stored.get("val_sketches")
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
    if sketches[1] is None:
        return _Range(training, validation, FALSE_ALARMS), None
    return _Range(training, validation, FALSE_ALARMS - _BY_SKETCHES), _Range(*sketches, _BY_SKETCHES)


def _how_to_get_embeddings(run: RunFolder) -> str:
    """A resume stores them, but only if the run ends by scoring a whole validation split."""
    if run.last.exists() and run.split.exists() and run.config.exists():
        has_validation = "val" in run.read_splits().values()
        batches = yaml.safe_load(run.config.read_bytes())["trainer"].get("limit_test_batches")
        if has_validation and not isinstance(batches, int):
            return f"To get them, run: {PACKAGE.name} train resume={shlex.quote(str(run.path))}"
    return (
        "A run stores them when it ends, if it has a validation split. Train a new model, not from this run's "
        "weights, with data.val_fraction=0.2 and without debug= or trainer.limit_test_batches."
    )
