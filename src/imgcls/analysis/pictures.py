"""Small pictures of the data, for a page."""

import numpy as np
import torch

from ..data.batches import Batches, BatchPlan
from ..data.datamodule import ImageDataModule
from ..data.images import stretch
from ..data.inventory import Inventory
from .page import jpeg_uri

_SIDE = 128


def pixels_of(inventory: Inventory, positions: list[int]) -> np.ndarray:
    """N × height × width × channels, as the network is given them."""
    return inventory.store.take(inventory.rows[positions], inventory.store.preprocess.size)


def thumbnail(pixels: np.ndarray) -> str:
    scale = min(1, _SIDE / max(pixels.shape[:2]))
    return jpeg_uri(stretch(pixels, (max(1, round(pixels.shape[0] * scale)), max(1, round(pixels.shape[1] * scale)))))


def augmented_samples(data: ImageDataModule, count: int = 16) -> tuple[np.ndarray, list[str]]:
    """Training images after augmentation, and their labels."""
    inventory, preprocess = data.inventory, data.preprocess
    chosen = np.random.default_rng(0).permutation(inventory.indices("train"))[:count]
    no_targets = torch.zeros(len(inventory.samples))
    batches = Batches(inventory.store, inventory.rows, no_targets, preprocess.train_size, data.augmentation)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        images = data.augment(batches[BatchPlan(chosen, seed=(0,))]).images
    images = (images * 255).round().clamp(0, 255).byte() if images.is_floating_point() else images
    return images.permute(0, 2, 3, 1).contiguous().numpy(), [", ".join(inventory.samples[at].labels) for at in chosen]
