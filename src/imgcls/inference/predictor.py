"""Predictions from checkpoints alone, a batch at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..containers.paths import are_plain_files
from ..errors import UserError
from ..evaluation.columns import prediction_columns
from ..evaluation.step_results import StepResults
from ..images.cutting import sharing_pictures
from ..images.picture import BadImageError, ImageSource, loses_bands
from ..images.reader import read_image
from ..images.resizing import prepare_image
from ..models.accelerators import autocast, choose_device, choose_precision, tf32
from ..models.classifier import Classifier
from ..spec import Preprocess, shared_decode_size
from ..system.console import log
from ..system.cores import in_parallel
from ..system.files import absolute_path
from ..tasks.input_columns import Cells, as_inputs, encode_columns
from .members import Checkpoints, Member, OnePass, Weights, inputs_of, load_members, weighted_entries

if TYPE_CHECKING:
    import pandas

Prepared = list[np.ndarray] | str  # an image as each member takes it, or why it cannot be read
_FLIP_DIMENSIONS = {"horizontal": 3, "vertical": 2}


class Outputs(NamedTuple):
    """What the models make of one batch."""

    predictions: Tensor  # NaN for an image that cannot be read
    errors: list[str]  # for each image: why it cannot be read, or nothing
    embeddings: list[Tensor]  # for each model: a row for each image that was read
    pixels: list[Tensor]  # for each model: those images, as it was given them


class Predictor:
    """One model, or several whose predictions are averaged."""

    def __init__(
        self,
        checkpoint: Checkpoints | Classifier,
        device: str = "auto",
        precision: str = "auto",
        tta: bool = False,
        weights: Weights = None,
        batch_size: int = 32,
        net: torch.nn.Module | None = None,
        allows_loss: bool = False,
        min_recall: float | None = None,
        positive: str | None = None,
    ) -> None:
        if isinstance(checkpoint, Classifier):  # pretrained weights, which no run has trained
            entries, self.members = [], [Member(Path(), checkpoint, 1.0)]
        else:
            entries = weighted_entries(checkpoint, weights)
            self.members = load_members(entries, net)
        self.tasks = self.members[0].classifier.tasks
        if "subjects" in self.tasks.spec.decisions and not isinstance(checkpoint, Classifier):
            from .subject_rules import with_rules

            first = checkpoint if isinstance(checkpoint, str | Path) else checkpoint[0]
            self.tasks = with_rules(self.tasks, absolute_path(first))
        if min_recall is not None or positive is not None:
            from .held_out import with_min_recall

            if tta:
                raise UserError("min_recall is chosen from predictions that were made without tta. Remove tta=true.")
            paths, shares = zip(*entries, strict=True)
            self.tasks = with_min_recall(self.tasks, paths, shares, min_recall, positive)
        self.inputs = inputs_of(self.members)
        self.classes = list(self.tasks.spec.classes)
        self.device, self.tta, self.batch_size = choose_device(device), tta, batch_size
        self.allows_loss = allows_loss or all(member.classifier.preprocess.allows_loss for member in self.members)
        self._losses: set[str] = set()  # each kind of lost content is named once
        # In 16 bits a probability can be off by a tenth, so they are used only on request.
        precision = choose_precision("32-true" if precision == "auto" else precision, self.device.type, "precision")
        for member in self.members:
            member.classifier.to(self.device).precision = precision

    def predict(self, images: Iterable[ImageSource] | ImageSource, columns: Any = None) -> pandas.DataFrame:
        """A row for each path, PIL image, or array of RGB or grey: image_id, label, confidence and p_<class>.

        `columns` is a DataFrame, or a dict of lists, with a row for each image. A model with input columns needs it.
        """
        import pandas

        ids, sources = _named(images, self.members[0].classifier.preprocess)
        table = pandas.DataFrame(columns).astype("string").fillna("")
        if columns is not None and len(table) != len(ids):
            raise UserError(f"columns= has {len(table):,} rows for {len(ids):,} images. Give one row for each.")
        cells = {str(name): [cell.strip() for cell in table[name]] for name in table}
        predictions, errors = self.predict_all(sources, cells=cells)
        _require_readable(ids, errors)
        return pandas.DataFrame({"image_id": ids, **prediction_columns(self.tasks, predictions)})

    def embed(self, images: Iterable[ImageSource] | ImageSource) -> np.ndarray:
        """A row for each image: the features that the output layer is given. Several models' stand side by side."""
        ids, sources = _named(images, self.members[0].classifier.preprocess)
        results = StepResults()
        for batch in self.outputs(sources, with_embeddings=True, cells=self.empty_cells(len(sources))):
            _require_readable(ids[results.rows : results.rows + len(batch.errors)], batch.errors)
            results.append(torch.cat(batch.embeddings, dim=1))
        return results.take()[0].numpy() if results.rows else np.zeros((0, 0), np.float32)

    def empty_cells(self, count: int) -> Cells:
        """For embeddings, which the input columns do not change."""
        return {column.name: [""] * count for column in self.inputs}

    def predict_all(
        self, sources: Iterable[ImageSource], shares: Tensor | None = None, cells: Cells | None = None
    ) -> tuple[Tensor, list[str]]:
        results, errors = StepResults(), []
        for predictions, reasons in self.stream(sources, shares, cells):
            results.append(predictions)
            errors += reasons
        return results.take()[0] if results.rows else self._nothing(0), errors

    def stream(
        self, sources: Iterable[ImageSource], shares: Tensor | None = None, cells: Cells | None = None
    ) -> Iterator[tuple[Tensor, list[str]]]:
        """Each batch's predictions, and for each image the reason, if any, why its row is NaN."""
        return ((batch.predictions, batch.errors) for batch in self.outputs(sources, shares=shares, cells=cells))

    def outputs(
        self,
        sources: Iterable[ImageSource],
        with_embeddings: bool = False,
        shares: Tensor | None = None,
        cells: Cells | None = None,
    ) -> Iterator[Outputs]:
        """The same, with the embeddings from the same pass if they are wanted.

        `shares` has a row for each image, with each model's share of its average. By default these are their weights.
        `cells` are those of the input columns.
        """
        encoded = [encode_columns(member.inputs, cells or {}) if member.inputs else None for member in self.members]
        read = in_parallel(self._prepare, sharing_pictures(sources), are_plain_files(sources))
        prepared, done = map(self._with_warnings, read), 0
        weights = torch.tensor([member.weight for member in self.members], dtype=torch.float64)
        while batch := list(islice(prepared, self.batch_size)):
            errors = [item if isinstance(item, str) else "" for item in batch]
            good = [item for item in batch if not isinstance(item, str)]
            predictions = self._nothing(len(batch))
            embeddings: list[Tensor] = []
            inputs = [torch.from_numpy(np.stack(arrays)) for arrays in zip(*good, strict=True)]
            if good:
                is_read = [not error for error in errors]
                own = weights.expand(len(batch), -1) if shares is None else shares[done : done + len(batch)]
                columns = [None if rows is None else rows[done : done + len(batch)][is_read] for rows in encoded]
                predictions[is_read], embeddings = self._average(inputs, columns, own[is_read], with_embeddings)
            done += len(batch)
            yield Outputs(self.tasks.rounded(predictions), errors, embeddings, inputs)

    def _nothing(self, rows: int) -> Tensor:
        return torch.full((rows, self.tasks.width), torch.nan, dtype=self.tasks.dtype)

    def _prepare(self, source: ImageSource) -> tuple[Prepared, dict[str, str]]:
        """Also each kind of content that the image lost, with its name."""
        losses: dict[str, str] = {}

        def on_loss(loss: str) -> None:
            if loses_bands(loss) and not self.allows_loss:
                raise BadImageError(f"{loss}. To accept the loss, set data.on_lost_content=warn")
            losses[loss] = str(source) if isinstance(source, str | Path) else "an image"

        return self._read(source, on_loss), losses

    def _with_warnings(self, result: tuple[Prepared, dict[str, str]]) -> Prepared:
        prepared, losses = result
        for loss in losses.keys() - self._losses:
            log.warning(f"In {losses[loss]}, and any like it: {loss}.")
        self._losses.update(losses)
        return prepared

    def _read(self, source: ImageSource, on_loss: Callable[[str], None]) -> Prepared:
        """With one decoding for each scale of values."""
        settings = [member.classifier.preprocess for member in self.members]
        if settings[0].takes_points:
            if np.shape(source) != (2,):  # type: ignore[arg-type]
                return "this model takes points (x, y)"
            return [np.asarray(source, np.float32).reshape(1, 1, 2)] * len(settings)
        reduced = shared_decode_size(settings)
        readings = {each: (reduced if each.reduces_jpegs else None, each.value_range, each.bands) for each in settings}
        try:
            pixels = {reading: read_image(source, *reading, on_loss).pixels for reading in set(readings.values())}
        except BadImageError as error:
            return str(error)
        resized = {each: prepare_image(pixels[reading], each) for each, reading in readings.items()}
        return [resized[setting] for setting in settings]

    @torch.inference_mode()
    def _average(
        self, inputs: list[Tensor], columns: list[Tensor | None], shares: Tensor, with_embeddings: bool
    ) -> tuple[Tensor, list[Tensor]]:
        weighted, passes = [], defaultdict[tuple[int, ...], OnePass](lambda: OnePass(self.members, with_embeddings))
        for at, (member, pixels, cells) in enumerate(zip(self.members, inputs, columns, strict=True)):
            model, images = member.classifier, pixels.to(self.device).permute(0, 3, 1, 2)
            given = {} if cells is None else as_inputs(member.inputs, cells.to(self.device))
            views = {(): images} | {view: images.flip(view) for view in self._flipped_views(model)}
            with autocast(self.device.type, model.precision), tf32(False):
                logits = [passes[view](at, flipped, given) for view, flipped in views.items()]
            predictions = torch.stack([model.activate(each) for each in logits]).mean(dim=0)
            weighted.append(shares[:, at, None] * predictions.cpu())
        embeddings = [features.float().cpu() for features in passes[()].features.values() if with_embeddings]
        average = torch.stack(weighted).sum(dim=0).to(self.tasks.dtype)
        if not average.isfinite().all():
            raise UserError("The model's output is NaN or infinite. Try precision=32-true, or another checkpoint.")
        return average, embeddings

    def _flipped_views(self, model: Classifier) -> list[tuple[int, ...]]:
        """The dimensions to flip for each further view of test-time augmentation."""
        flips = [_FLIP_DIMENSIONS[flip] for flip in model.preprocess.flips if self.tta]
        return [view for count in range(1, len(flips) + 1) for view in combinations(flips, count)]


def _named(images: Iterable[ImageSource] | ImageSource, preprocess: Preprocess) -> tuple[list[str], list[ImageSource]]:
    single = isinstance(images, str | Path | Image.Image)
    if isinstance(images, np.ndarray) and not preprocess.takes_points:  # N×H×W is a stack of grey ones
        single = images.ndim == 2 or (images.ndim == 3 and (images.shape[2] in (1, 3, 4) or preprocess.channels > 3))
    sources: list[ImageSource] = [images] if single else list(images)  # type: ignore[arg-type, list-item]
    return [str(source) if isinstance(source, str | Path) else str(at) for at, source in enumerate(sources)], sources


def _require_readable(ids: list[str], errors: list[str]) -> None:
    if bad := [f"{image_id}: {error}" for image_id, error in zip(ids, errors, strict=True) if error]:
        raise UserError("\n".join(bad))
