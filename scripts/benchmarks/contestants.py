"""The contestants that are not an `imgcls` command. Each runs in a process of its own: contestants.py NAME ARG..."""

import gzip
import json
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from race import EPOCHS
from torch import nn

from imgcls.system.memory import tune_memory

WEIGHTS = "resnet18.a1_in1k"
GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
BF16 = GPU or torch.cpu._is_avx512_bf16_supported()


def fastai_learner(loaders: Any, mode: str, pretrained: bool = True) -> Any:
    """`own`: every speed option that fastai has. `patched`: also bf16 on a CPU, which it does not have."""
    from fastai.callback.channelslast import ChannelsLast
    from fastai.vision.all import Callback, accuracy, vision_learner

    class CpuAutocast(Callback):
        def before_batch(self) -> None:
            self.context = torch.autocast("cpu", torch.bfloat16, enabled=BF16)
            self.context.__enter__()

        def after_pred(self) -> None:
            self.context.__exit__(None, None, None)
            self.learn.pred = self.pred.float()

    callbacks = [ChannelsLast(), *([CpuAutocast()] if mode == "patched" else [])]
    learner = vision_learner(loaders, WEIGHTS, pretrained=pretrained, metrics=accuracy, cbs=callbacks)
    return learner.to_bf16() if GPU else learner


def fastai_train(root: str, seed: str, epochs: str, mode: str) -> dict[str, float]:
    from fastai.vision.all import ImageDataLoaders, Resize, aug_transforms, set_seed

    set_seed(int(seed))
    long = int(epochs) > 3  # augmentation pays only in a longer run
    loaders = ImageDataLoaders.from_folder(
        root,
        valid="validation",
        item_tfms=Resize(128, "squish"),
        batch_tfms=aug_transforms() if long else None,
        bs=32,
        **({} if GPU else {"num_workers": 0}),  # on a CPU, workers only take cores from the network
    )
    learner = fastai_learner(loaders, mode)
    learner.unfreeze()
    with learner.no_bar():
        learner.fit_one_cycle(int(epochs), 3e-3 if long else 4e-3)
    return {"accuracy": max(row[-1] for row in learner.recorder.values)}


def fastai_predict(root: str, mode: str) -> dict[str, float]:
    from fastai.vision.all import ImageDataLoaders, Resize, get_image_files

    loaders = ImageDataLoaders.from_folder(root, valid_pct=0.2, item_tfms=Resize(224, "squish"), bs=32)
    learner = fastai_learner(loaders, mode, pretrained=False)
    with learner.no_bar():
        learner.get_preds(dl=loaders.test_dl(get_image_files(root), num_workers=torch.get_num_threads()))
    return {}


def fashion_net() -> nn.Module:
    convolutions = [nn.Conv2d(1, 6, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(6, 12, 5), nn.MaxPool2d(2), nn.ReLU()]
    linear = [nn.Linear(192, 120), nn.ReLU(), nn.Linear(120, 60), nn.ReLU(), nn.Linear(60, 10)]
    return nn.Sequential(*convolutions, nn.Flatten(), *linear).to(DEVICE)


def epoch_seconds(model: nn.Module, optimizer: Any, batches: Iterable[Any], dtype: Any = None) -> float:
    started = time.perf_counter()
    for images, labels in batches:
        with torch.autocast(DEVICE, dtype, enabled=dtype is not None):
            loss = nn.functional.cross_entropy(model(images.to(DEVICE)), labels.to(DEVICE))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    loss.item()
    return time.perf_counter() - started


def read_idx(root: str) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = (
        torch.frombuffer(
            bytearray(gzip.decompress(Path(root, f"train-{name}-ubyte.gz").read_bytes())), dtype=torch.uint8
        )
        for name in ("images-idx3", "labels-idx1")
    )
    return images[16:].view(-1, 28, 28), labels[8:].long()


def tutorial_fashion(root: str) -> dict[str, float]:
    from torchvision import datasets, transforms

    class FromGzip(datasets.FashionMNIST):
        def _check_exists(self) -> bool:
            return True

        def _load_data(self) -> tuple[torch.Tensor, torch.Tensor]:
            return read_idx(root)

    loader = torch.utils.data.DataLoader(FromGzip(root, transform=transforms.ToTensor()), batch_size=100, shuffle=True)
    model = fashion_net()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    return {"epoch seconds": min(epoch_seconds(model, optimizer, loader) for _ in range(EPOCHS))}


def bare_epoch(model: nn.Module, optimizer: Any, images: Any, labels: Any, size: int, bf16: bool) -> dict[str, float]:
    images = (images.to(DEVICE) / 255).contiguous(memory_format=torch.channels_last)
    orders = (torch.randperm(len(images)).split(size) for _ in range(EPOCHS))
    dtype = torch.bfloat16 if bf16 else None
    seconds = [epoch_seconds(model, optimizer, ((images[at], labels[at]) for at in order), dtype) for order in orders]
    return {"epoch seconds": min(seconds)}


def bare_fashion(root: str) -> dict[str, float]:
    images, labels = read_idx(root)
    model = fashion_net().to(memory_format=torch.channels_last)
    return bare_epoch(
        model, torch.optim.Adam(model.parameters(), 0.01, fused=True), images[:, None], labels, 100, False
    )


def lightning_fashion(root: str) -> dict[str, float]:
    """The bare loop's step in the least LightningModule, with no callback, logger or metric."""
    from pytorch_lightning import LightningModule, Trainer

    images, labels = read_idx(root)
    images = (images[:, None].to(DEVICE) / 255).contiguous(memory_format=torch.channels_last)
    seconds = []

    class Least(LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.net = fashion_net().to(memory_format=torch.channels_last)

        def on_train_epoch_start(self) -> None:
            self.started = time.perf_counter()

        def training_step(self, at: torch.Tensor) -> torch.Tensor:
            return nn.functional.cross_entropy(self.net(images[at]), labels.to(DEVICE)[at])

        def on_train_epoch_end(self) -> None:
            seconds.append(time.perf_counter() - self.started)

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.Adam(self.parameters(), 0.01, fused=True)

    os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK")  # as imgcls does, or each step looks for NVIDIA's library
    batches = torch.utils.data.DataLoader(torch.randperm(len(images)).split(100), batch_size=None)
    Trainer(max_epochs=EPOCHS, devices=1, barebones=True).fit(Least(), batches)
    return {"epoch seconds": min(seconds)}


def bare_resnet(count: str) -> dict[str, float]:
    import timm

    model = timm.create_model(WEIGHTS, pretrained=True, num_classes=10).to(DEVICE, memory_format=torch.channels_last)
    for layer in (model.conv1, model.bn1, model.layer1, model.layer2):
        layer.requires_grad_(False)
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 4e-3, fused=True)
    images, labels = torch.randint(256, (int(count), 3, 128, 128), dtype=torch.uint8), torch.randint(10, (int(count),))
    return bare_epoch(model, optimizer, images, labels, 32, BF16)


def our_loader(root: str) -> dict[str, float]:
    from imgcls.data.folder import FolderDataModule
    from imgcls.spec import Preprocess
    from imgcls.tasks.interface import ModelNeeds

    started = time.perf_counter()
    data = FolderDataModule(root, val_fraction=0, can_flip=True)
    data.connect(ModelNeeds(Preprocess((224, 224))))
    return two_passes(
        started, lambda: (data.augment(batch.images).sub_(0.5).div_(0.25) for batch in data.train_dataloader())
    )


def torchvision_loader(root: str) -> dict[str, float]:
    from torchvision.datasets import ImageFolder
    from torchvision.transforms import v2

    started = time.perf_counter()
    crop = v2.RandomResizedCrop(224, scale=(0.77, 1), ratio=(2 / 1.15, 2 * 1.15))
    steps = [
        crop,
        v2.RandomHorizontalFlip(),
        v2.ToImage(),
        v2.ToDtype(torch.float32, True),
        v2.Normalize([0.5], [0.25]),
    ]
    workers = torch.get_num_threads()
    loader = torch.utils.data.DataLoader(
        ImageFolder(root, v2.Compose(steps)), 32, True, num_workers=workers, persistent_workers=True
    )
    return two_passes(started, lambda: loader)


def two_passes(started: float, batches: Any) -> dict[str, float]:
    figures = {}
    for name in ("first pass seconds", "later epoch seconds"):
        for _ in batches():
            pass
        figures[name], started = time.perf_counter() - started, time.perf_counter()
    return figures


if __name__ == "__main__":
    tune_memory()  # anyone can set this, so the rivals get it too
    print("\n" + json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
