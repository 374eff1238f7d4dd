"""TensorBoard beyond the scalars."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from torch.utils.tensorboard import SummaryWriter

from ..data.batching.batches import plain_batches
from ..data.datamodule import data_of
from ..images.resizing import stretch
from ..models.module import ClassifierModule
from ..runs.folder import RunFolder

_MOST_EMBEDDED = 1000


def add_pictures(run: RunFolder, samples: np.ndarray | None, epoch: int) -> None:
    """The cheap entries, which the report has made anyway."""
    if not (folder := run.path / "tensorboard").is_dir():
        return
    with SummaryWriter(str(folder)) as writer:
        if samples is not None:
            writer.add_images("training_images", samples, epoch, dataformats="NHWC")
        if (matrix := run.path / "plots/confusion_matrix.png").exists():
            with Image.open(matrix) as image:
                writer.add_image("confusion_matrix", np.asarray(image.convert("RGB")), epoch, dataformats="HWC")


@dataclass(eq=False)
class BoardExtras(Callback):
    """The costly entries."""

    graph: bool = True
    histograms: bool = True
    embeddings: bool = True

    def on_train_start(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Write the graph."""
        boards = [logger for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]
        self.writer = boards[0].experiment if boards and trainer.is_global_zero else None
        if self.writer and self.graph:
            # Of a copy: tracing changes a network's train and eval modes.
            model = copy.deepcopy(module.classifier).eval()
            images = torch.zeros(1, *model.preprocess.input_shape, device=module.device)
            inputs = model.empty_inputs(images)
            with warnings.catch_warnings(action="ignore"):
                self.writer.add_graph(model, (images, inputs) if inputs else images)

    def on_before_optimizer_step(self, trainer: Trainer, module: ClassifierModule, optimizer: Any) -> None:
        """Write the histograms, at each epoch's last step."""
        if self.writer and self.histograms and trainer.is_last_batch:
            for name, parameter in module.classifier.net.named_parameters():
                for kind, values in (("weights", parameter), ("gradients", parameter.grad)):
                    if values is not None and values.isfinite().all():
                        self.writer.add_histogram(f"{kind}/{name}", values, trainer.current_epoch + 1)

    @torch.no_grad()
    def on_train_end(self, trainer: Trainer, module: ClassifierModule) -> None:
        """Write the embeddings of up to 1,000 images."""
        if not (self.writer and self.embeddings):
            return
        data, model = data_of(trainer).prepared, copy.deepcopy(module.classifier).eval()
        chosen = np.random.default_rng(0).permutation(data.indices("val" if data.count("val") else "train"))
        chosen, features, sprites = chosen[:_MOST_EMBEDDED], [], []
        for batch in plain_batches(data, chosen, 32):
            images = batch.images.to(module.device)
            features.append(model.logits_and_features(images, model.empty_inputs(images))[1].float().cpu())
            if not model.preprocess.takes_points:
                sprites += [stretch(image, (48, 48)) for image in batch.images[:, :3].permute(0, 2, 3, 1).numpy()]
        labels = [" ".join(", ".join(data.samples[at].all_labels).split()) or "none" for at in chosen]
        pictures = torch.from_numpy(np.stack(sprites)).permute(0, 3, 1, 2) / 255 if sprites else None
        self.writer.add_embedding(torch.cat(features), labels, pictures, trainer.current_epoch, tag="features")
