"""Pictures of the data, for a page."""

from pathlib import Path

import numpy as np
import torch

from ..containers.paths import split_at_container
from ..data.augment import Augmentation
from ..data.batching.batches import Batches, BatchPlan
from ..data.preparing.inventory import Inventory
from ..data.preparing.prepared import PreparedData
from ..images.picture import BadImageError
from ..images.reader import read_for
from ..images.resizing import stretch
from .page import jpeg_uri

PICTURE_BYTES = 7_000_000  # for all the pictures of a page, which so stays under 10 MB


def pixels_of(inventory: Inventory, positions: list[int]) -> np.ndarray:
    """N × height × width × channels, as the network is given them."""
    return inventory.store.take(inventory.rows[positions], inventory.store.preprocess.size)


def thumbnail(pixels: np.ndarray, side: int = 224) -> str:
    scale = min(1, side / max(pixels.shape[:2]))
    return jpeg_uri(stretch(pixels, (max(1, round(pixels.shape[0] * scale)), max(1, round(pixels.shape[1] * scale)))))


def thumbnail_within(pixels: np.ndarray, side: int, most_bytes: int) -> str:
    side = min(side, max(pixels.shape[:2]))
    while len(image := thumbnail(pixels, side)) > most_bytes and side > 16:
        side = int(0.9 * side * (most_bytes / len(image)) ** 0.5)  # the bytes go with the area
    return image


def original_picture(inventory: Inventory, position: int, side: int, most_bytes: int) -> dict[str, str | Path]:
    """The `image` in its own shape, shrunk until it fits in `most_bytes`, and its `file`, to link to."""
    store = inventory.store
    source = store.sources[inventory.rows[position]] if store.sources else pixels_of(inventory, [position])[0][..., 0]
    try:
        pixels = read_for(source, store.preprocess, (side // 2, side // 2)).pixels
    except BadImageError:  # the file has gone since it was cached
        return {"image": ""}
    image = thumbnail_within(pixels, side, most_bytes)
    return {"image": image, "file": original_file(inventory, position)}


def original_file(inventory: Inventory, position: int) -> Path | str:
    """Empty where there is none to link to. No link leads into a container."""
    source = inventory.store.sources[inventory.rows[position]] if inventory.store.sources else None
    return Path(source).absolute() if isinstance(source, str) and not split_at_container(source)[1] else ""


def augmented_samples(data: PreparedData, augmentation: Augmentation, count: int = 16) -> tuple[np.ndarray, list[str]]:
    """Training images after augmentation, and their labels."""
    chosen = np.random.default_rng(0).permutation(data.indices("train"))[:count]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        batch = Batches(data, augmentation)[BatchPlan(chosen, seed=(0,))]
        images = augmentation.per_batch(batch.images, data.preprocess.size)
    images = (images * 255).round().clamp(0, 255).byte() if images.is_floating_point() else images
    labels = [", ".join(data.samples[at].all_labels) for at in chosen]
    return images[:, :3].permute(0, 2, 3, 1).contiguous().numpy(), labels
