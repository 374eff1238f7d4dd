"""`module=distil`: knowledge distillation, as a subclass of the module that needs no change elsewhere."""

import hashlib
import math
import os
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..containers.paths import is_folder, read_bytes, split_at_container
from ..data.datamodule import data_of
from ..data.finder import find_images
from ..data.preparing.prepared import PreparedData
from ..data.store.cache import load_images
from ..data.store.features import load_features
from ..data.store.images import ImageStore
from ..errors import SettingError, UserError, some
from ..images.fingerprints import ImageSet
from ..inference.predictor import Predictor
from ..models.checkpoint import weights_digest
from ..models.module import ClassifierModule
from ..system.console import log, progress
from ..system.files import existing_path
from ..tasks.batch import Batch, to_device
from ..tasks.input_columns import Cells


class DistilModule(ClassifierModule):
    """The student learns from the labels, from the teacher's predictions, and from the teacher's embeddings.

    The teacher sees each image once, at its own size and with no augmentation, and its answers are cached. It is no
    part of the student's checkpoint. configs/module/distil.yaml explains the arguments.
    """

    def __init__(
        self,
        teacher: str | Path,
        unlabelled: str | Path | None = None,
        teacher_share: float = 0.5,
        embedding_weight: float = 4.0,
        **arguments: Any,
    ) -> None:
        super().__init__(**arguments)
        self.save_hyperparameters("teacher", "unlabelled", "teacher_share", "embedding_weight")
        if not (0 <= teacher_share <= 1 and embedding_weight >= 0):
            raise SettingError("module.teacher_share must be from 0 to 1, and module.embedding_weight 0 or more.")
        if self.mixing:
            raise SettingError("The teacher sees no blended images, so module=distil takes no mixing. Remove it.")
        self.teacher_path = existing_path(teacher, "module.teacher")
        self.unlabelled_files = _list_unlabelled(unlabelled) if unlabelled else []
        self.teacher_share, self.embedding_weight = teacher_share, embedding_weight

        members = Predictor(self.teacher_path, "cpu").members
        ours, theirs = self.task.spec, members[0].classifier.tasks.spec
        if not theirs.has_answers_of(ours):
            raise SettingError(
                f"module.teacher is {theirs.describe()}, but the data is {ours.describe()}. Train the teacher on the "
                "same classes."
            )
        if lacking := {column.name for column in theirs.inputs} - {column.name for column in ours.inputs}:
            raise SettingError(
                f"module.teacher takes the columns {some(sorted(lacking))}. Add them to data.input_columns."
            )
        width = sum(member.classifier.feature_count for member in members)
        self.projection = nn.Linear(self.classifier.feature_count, width)  # to the teacher's embedding

        record = self.classifier.record
        for member in members:  # the student inherits what its teacher has learned from
            record = replace(record, inherited=record.inherited | member.classifier.record.images)
        self.classifier.record = record
        teachers = [weights_digest(member.classifier) for member in members]
        files = [
            zlib.crc32(read_bytes(file))
            for file in self.unlabelled_files
            if os.path.isfile(split_at_container(file)[0])
        ]
        self.inputs_digest = hashlib.sha256(repr((teachers, files)).encode()).hexdigest()

    def on_train_start(self) -> None:
        """Ask the teacher about the training images and the unlabelled ones."""
        source = data_of(self.trainer)
        data, cache = source.prepared, source.options.cache
        teacher = Predictor(self.teacher_path, str(self.device).replace("mps:0", "mps"), self.trainer.precision)
        training = data.indices("train")
        self.answer_rows = torch.zeros(len(data.samples), dtype=torch.long, device=self.device)
        self.answer_rows[training] = torch.arange(len(training), device=self.device)
        sources = [source.source(data.samples[at]) for at in training]
        checksums = data.inventory.checksums(training)

        self.unlabelled_rows, self.unlabelled_images = np.zeros(0, int), ImageSet()
        if self.unlabelled_files:
            self.unlabelled_store = load_images(self.unlabelled_files, data.preprocess, cache)
            self.unlabelled_rows = _usable_rows(self.unlabelled_store, data)
            self.unlabelled_images = ImageSet(self.unlabelled_store.fingerprints(self.unlabelled_rows))
            sources += [self.unlabelled_files[row] for row in self.unlabelled_rows]
            checksums += [self.unlabelled_store.facts[row].checksum for row in self.unlabelled_rows]
        self.first_unlabelled = len(training)

        empty = [""] * len(self.unlabelled_rows)  # these have no row in a table
        cells = {name: [column[at] for at in training] + empty for name, column in data.inventory.input_cells.items()}
        answers = self._ask(teacher, sources, checksums, cells, on_disk=cache in ("auto", "disk"))
        predictions, embeddings = answers.tensor_split([self.task.width], dim=1)
        self.soft_targets = self.task.as_loss_targets(predictions).to(self.device)
        self.embeddings = (embeddings - embeddings.mean(dim=0)).to(self.device)  # what all images share teaches nothing

    def on_train_epoch_start(self) -> None:
        """The student learns from the unlabelled images too."""
        super().on_train_epoch_start()
        record = self.classifier.record
        self.classifier.record = replace(record, own=record.own | self.unlabelled_images)

    def compute_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each batch of labelled images is joined by some unlabelled ones."""
        if not (self.training and hasattr(self, "soft_targets")):  # scoring, or the search for a rate
            return super().compute_loss(batch)
        images, inputs, rows = batch.images, batch.inputs, self.answer_rows[batch.indices]
        if len(self.unlabelled_rows):
            more_images, more_rows = self._draw_unlabelled(len(images))
            images, rows = torch.cat([images, more_images]), torch.cat([rows, more_rows])
            empty = self.classifier.empty_inputs(more_images)
            inputs = {name: torch.cat([inputs[name], empty[name]]) for name in inputs}
        logits, features = self.logits_and_features(images, **inputs)
        labelled_logits = logits[: len(batch.targets)]

        from_labels = self.loss(labelled_logits, self.task.loss_targets(batch.targets))
        from_teacher = self.loss(logits, self.soft_targets[rows])
        likeness = nn.functional.cosine_similarity(self.projection(features).float(), self.embeddings[rows]).mean()
        loss = (1 - self.teacher_share) * from_labels + self.teacher_share * from_teacher
        return loss + self.embedding_weight * (1 - likeness), labelled_logits

    def _draw_unlabelled(self, labelled: int) -> tuple[Tensor, Tensor]:
        """In proportion to how many there are, but no more than the labelled ones. They are augmented alike."""
        data = data_of(self.trainer)
        count = min(labelled, math.ceil(labelled * len(self.unlabelled_rows) / self.first_unlabelled))
        chosen, seed = torch.randint(len(self.unlabelled_rows), (count,)), int(torch.randint(2**31, ()))
        pixels = self.unlabelled_store.take(self.unlabelled_rows[chosen.numpy()], data.prepared.preprocess.train_size)
        pixels = data.augmentation.per_image(pixels, data.prepared.preprocess.size, (seed,))
        images = to_device(torch.from_numpy(pixels), self.device).permute(0, 3, 1, 2)
        rows = to_device(self.first_unlabelled + chosen, self.device)
        return data.augmentation.per_batch(images, data.prepared.preprocess.size), rows

    def _ask(self, teacher: Predictor, sources: list[Any], checksums: list[int], cells: Cells, on_disk: bool) -> Tensor:
        """A row for each image: the teacher's predictions, and then its embedding."""

        def compute() -> Iterator[np.ndarray]:
            for batch in teacher.outputs(progress(sources, "Asking the teacher"), with_embeddings=True, cells=cells):
                if error := next(filter(None, batch.errors), None):
                    raise UserError(f"The teacher cannot read one of the images: {error}")
                yield torch.cat([batch.predictions.float(), *batch.embeddings], dim=1).numpy()

        models = [member.classifier for member in teacher.members]
        described = [(weights_digest(model), model.preprocess, model.temperatures, model.precision) for model in models]
        key = hashlib.sha256(repr((described, checksums, cells, self.device.type)).encode()).hexdigest()
        shape = (len(sources), self.task.width + self.projection.out_features)
        answers = load_features(key, shape, compute, on_disk)
        if answers is None:
            raise UserError("There is no room for the teacher's answers. Set IMGCLS_CACHE to a disk with more.")
        log.info(f"The teacher has answered for {len(sources):,} images ({answers.origin})")
        return torch.tensor(answers.array)


def _list_unlabelled(folder: str | Path) -> list[str]:
    root = existing_path(folder, "module.unlabelled")
    names = find_images(root)[0] if is_folder(root) else []
    if not names:
        raise SettingError(f"module.unlabelled={folder} must be a folder with images in it.")
    return [str(root / name) for name in names]


def _usable_rows(store: ImageStore, data: PreparedData) -> np.ndarray:
    """Without the files that cannot be read, and without copies of those that are scored."""
    if unreadable := [
        f"{file} {facts.error}" for file, facts in zip(store.sources, store.facts, strict=True) if facts.error
    ]:
        log.warning(f"{len(unreadable):,} unlabelled images are left out: {some(unreadable, 3)}")
    rows = np.flatnonzero([not facts.error for facts in store.facts])
    scored = np.concatenate([data.indices("val"), data.indices("test")])
    is_copy = data.inventory.images_of(scored).holds(store.fingerprints(rows))
    if is_copy.any():
        log.warning(f"{is_copy.sum():,} unlabelled images are left out, as they are also validation or test images.")
    return rows[~is_copy]
