"""A candidate with no epochs: each image passes a frozen network once, and a head is fitted to what comes out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ...data.copies.groups import seen_samples
from ...data.options import DataOptions
from ...data.preparing.inventory import Inventory
from ...data.preparing.prepared import PreparedData
from ...data.preparing.split_files import save_split
from ...data.preparing.splits import count_own_folds, in_turns, strata
from ...data.store.images import ImageStore
from ...evaluation.scored import describe_tasks
from ...evaluation.scorer import save_score
from ...images.fingerprints import TrainingRecord
from ...models.calibration import calibrate
from ...models.checkpoint import write_classifier
from ...models.classifier import Classifier
from ...models.linear_probe import Loss
from ...models.ridge_head import Design, Fold, Head, fit_head
from ...runs.folder import RunFolder
from ...system.files import write_json
from ...system.hardware import usable_memory
from ...training.known_images import write_known_images
from .frozen_pass import FrozenPass, Pace
from .testing import save_test_predictions, score_samples, test_samples


@dataclass
class HeadFitter:
    """Fits heads to this data. `may_go_on` is given the images done so far, and their pace."""

    data: PreparedData
    options: DataOptions
    refit: bool
    with_test: bool

    def fit(self, classifier: Classifier, loss: Loss, run: RunFolder, may_go_on: Callable[[int, Pace], bool]) -> int:
        """Write an ordinary run's files. Returns how many images there was time for; with none, nothing is written."""
        data, frozen = self.data, FrozenPass(classifier, self._pixels_for(classifier))
        # The test images go first. If the machine then slows down, the head can make do with fewer of the others.
        test = test_samples(data.inventory)[: None if self.with_test else 0]
        of_test = frozen.features(test, "32-true", torch.float32, lambda _: may_go_on(0, frozen.pace), "test images")
        samples = self._in_order()[: usable_memory() // (16 * classifier.feature_count)]
        features = frozen.features(
            samples, classifier.precision, torch.half, lambda done: may_go_on(done, frozen.pace), "images"
        )
        if len(of_test) < len(test) or not len(features):
            return 0
        samples = samples[: len(features)]
        head, held_out = self._fit(classifier, loss, samples, features)
        write_classifier(run.best, classifier)

        row_of = np.full(len(data.samples), -1)
        row_of[samples] = np.arange(len(samples))
        write_known_images(run, classifier, data, lambda some: _rows(features, row_of[some]))
        if len(test):
            logits = head.logits(Design(classifier, of_test, data.inputs[test]), np.arange(len(test)))
            save_test_predictions(run, classifier.activate(logits).cpu())
        self._save_scores(classifier, run, samples, held_out)
        return len(samples)

    def _fit(self, classifier: Classifier, loss: Loss, samples: np.ndarray, features: Tensor) -> tuple[Head, Tensor]:
        """Give the classifier its head, its calibration and its record. Also returns the held-out logits."""
        data, inventory = self.data, self.data.inventory
        learns = np.isin(samples, data.indices("train")) | self.refit
        draws = np.arange(len(samples))
        if self.options.balance:
            _, classes, sizes = np.unique(self._strata(samples), return_inverse=True, return_counts=True)
            draws = np.random.default_rng(0).choice(draws, 4 * len(draws), p=1 / sizes[classes] / len(sizes))
        design, folds = Design(classifier, features, data.inputs[samples]), list(self._folds(samples))
        head, logits = fit_head(
            design, data.tasks.loss_targets(data.training_targets[samples]), folds, learns, loss, draws
        )
        head.load_into(classifier)
        logits, is_scored = logits.cpu(), ~logits.isnan().any(dim=1).cpu()
        calibrate(classifier, logits[is_scored], data.targets[samples][is_scored])
        # The digest says that a model has learned from the training images of this split, and from no others.
        digest = "" if self.refit else data.digest
        classifier.record = TrainingRecord(classifier.record.images, inventory.images_of(samples[learns]), digest)
        return head, logits

    def _folds(self, samples: np.ndarray) -> Iterator[Fold]:
        """The run's own split scores the validation images, as it does for a tuned model. Folds score the others."""
        inventory, count = self.data.inventory, count_folds(self.data.inventory, self.options)
        drawn = [inventory.split(replace(self.options, fold=fold, folds=count))[0] for fold in range(count)]
        waiting = np.ones(len(samples), bool)
        for splits in (np.array(each)[samples] for each in (inventory.splits, *drawn)):
            learns, scores = splits == "train", (splits == "val") & waiting
            waiting &= ~scores
            learned = inventory.images_of(samples[learns])
            scores &= ~seen_samples(inventory.samples, inventory.store, inventory.rows, learned)[samples]
            if learns.any() and scores.any():
                yield Fold(learns, scores)

    def _in_order(self) -> np.ndarray:
        """At random, so that its start is a fair sample; but a few of each class, and of each split, come first."""
        data, first = self.data, []
        for split in ("val", "train"):
            indices = data.indices(split)
            turns = in_turns([data.samples[at] for at in indices], data.inventory.listing)
            first += indices[turns[: 2 * data.tasks.outputs]].tolist()
        others = np.setdiff1d(np.concatenate([data.indices("train"), data.indices("val")]), first)
        return np.concatenate([first, np.random.default_rng(0).permutation(others)])

    def _strata(self, samples: np.ndarray) -> list[str]:
        return strata([self.data.samples[at] for at in samples], self.data.inventory.listing)

    def _pixels_for(self, classifier: Classifier) -> Callable[[np.ndarray], np.ndarray]:
        """The images were read at the first head's size. Any other size is made from the files, as in `predict`."""
        inventory, wanted = self.data.inventory, classifier.preprocess
        store = inventory.store
        if not (wanted.accepts(store.preprocess) and wanted.decode_size == store.preprocess.decode_size):
            store = ImageStore(store.sources, wanted, store.facts, {})
        return lambda samples: store.take(inventory.rows[samples], wanted.size)

    def _save_scores(self, classifier: Classifier, run: RunFolder, samples: np.ndarray, logits: Tensor) -> None:
        data = self.data
        metrics = describe_tasks(data.tasks.spec) | {"metric": data.tasks.headline[0]}
        is_scored = ~logits.isnan().any(dim=1).numpy()
        for split, chosen in {"oof": is_scored, "val": is_scored & np.isin(samples, data.indices("val"))}.items():
            if len(rows := np.flatnonzero(chosen)[np.argsort(samples[chosen])]):
                score = score_samples(
                    data, samples[rows], classifier.activate(logits[rows]), classifier.record.inherited
                )
                metrics[split] = save_score(run, split, score)
        save_split(run, data.inventory)
        write_json(run.metrics, metrics)


def count_folds(inventory: Inventory, options: DataOptions) -> int:
    """`data.folds`, but no more than the usual class has groups of images."""
    dealt = [at for at, split in enumerate(inventory.splits) if split in ("train", "val")]
    classes = strata([inventory.samples[at] for at in dealt], inventory.listing)
    groups = set(
        zip(classes if inventory.listing.has_classes else [""] * len(dealt), inventory.groups[dealt], strict=True)
    )
    sizes = np.unique([name for name, _ in groups], return_counts=True)[1]
    return count_own_folds(inventory.samples) or min(options.folds, max(2, int(np.median(sizes))))


def _rows(features: Tensor, rows: np.ndarray) -> list[Tensor]:
    """-1 stands for an image that there was no time for."""
    return [features[rows[rows >= 0]].float()]
