"""What a run leaves beside its checkpoints: its split, what it skipped, and its predictions."""

from collections.abc import Sequence
from itertools import islice

import torch

from ..data.datamodule import ImageDataModule
from ..data.inventory import Inventory
from ..data.samples import Finding
from ..data.table_writer import write_table
from ..evaluation.scored import Scored
from ..models.classifier import Classifier
from ..models.parallel import gather_once
from ..models.step_results import StepResults
from ..runs.folder import RunFolder
from ..runs.groups import save_groups
from ..system.hardware import autocast


@torch.inference_mode()
def predict_split(classifier: Classifier, data: ImageDataModule, split: str, batches: int | None = None) -> Scored:
    """Every rank takes part, and every image counts once."""
    device, steps = classifier.scale.device, StepResults()
    with autocast(device.type, classifier.precision):
        for batch in islice(data.scoring_dataloader(split), batches):
            steps.append(batch.indices, classifier(batch.images.to(device, non_blocking=True)), batch.targets)
    indices, logits, targets = gather_once(steps)
    ids = [data.inventory.samples[at].id for at in indices.tolist()]
    return Scored(classifier.task, ids, classifier.task.rounded(classifier.activate(logits)), targets)


def save_split(run: RunFolder, inventory: Inventory) -> None:
    used = ((sample.id, split) for sample, split in zip(inventory.samples, inventory.splits, strict=True) if split)
    write_table(run.split, ["image_id", "split"], used)
    save_groups(run, [sample.id for sample in inventory.samples], inventory.groups)
    save_skipped(run, inventory.faults + [found for found in inventory.findings if found.kind == "extra_is_held_out"])


def save_skipped(run: RunFolder, faults: Sequence[Finding]) -> None:
    if faults:
        rows = ((fault.image_id, fault.detail) for fault in faults)
        write_table(run.path / "skipped.csv", ["image_id", "reason"], rows)
