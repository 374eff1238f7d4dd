"""Pictures of the data, for a page."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..containers.paths import split_at_container
from ..data.augment import Augmentation
from ..data.batching.batches import Batches, BatchPlan
from ..data.datamodule import ImageDataModule
from ..data.preparing.inventory import Inventory
from ..data.preparing.prepared import PreparedData
from ..data.samples import Listing, Sample
from ..data.store.images import ImageStore
from ..errors import UserError
from ..images.cutting import file_of
from ..images.picture import BadImageError
from ..images.reader import read_for
from ..images.resizing import stretch
from ..models.classifier import Classifier
from ..spec import Preprocess
from ..system.console import log
from .page import jpeg_uri

PICTURE_BYTES = 7_000_000  # for all the pictures of a page, which so stays under 10 MB


class Images(NamedTuple):
    """The samples that a page can show."""

    samples: list[Sample]
    store: ImageStore
    rows: np.ndarray  # each sample's row in the store
    listing: Listing


def images_of(data: ImageDataModule, model: Classifier | None) -> Images | None:
    """Data that has not been prepared is only listed, and an image is decoded when it is shown."""
    if prepared := getattr(data, "prepared", None):
        return Images(prepared.samples, prepared.inventory.store, prepared.inventory.rows, prepared.inventory.listing)
    try:
        listing = data.make_listing(model.needs() if model else None)
    except UserError as error:
        log.warning(f"The report will have no images. {error}")
        return None
    samples = [sample for sample in listing.samples if not sample.fault]
    store = ImageStore([*map(data.source, samples)], model.preprocess if model else Preprocess((224, 224)), [], {})
    return Images(samples, store, np.arange(len(samples)), listing)


def pixels_for(preprocess: Preprocess, images: Images | Inventory, position: int) -> np.ndarray:
    """Height × width × channels, as a model with this `preprocess` is given them."""
    store = images.store
    if not preprocess.accepts(store.preprocess) and store.sources:
        store = ImageStore(store.sources, preprocess, [], {})
    return store.take(images.rows[[position]], store.preprocess.size)[0]


def thumbnail(pixels: np.ndarray, side: int = 224) -> str:
    scale = min(1, side / max(pixels.shape[:2]))
    return jpeg_uri(stretch(pixels, (max(1, round(pixels.shape[0] * scale)), max(1, round(pixels.shape[1] * scale)))))


def thumbnail_within(pixels: np.ndarray, side: int, most_bytes: int) -> str:
    side = min(side, max(pixels.shape[:2]))
    while len(image := thumbnail(pixels, side)) > most_bytes and side > 16:
        side = int(0.9 * side * (most_bytes / len(image)) ** 0.5)  # the bytes go with the area
    return image


def original_picture(inventory: Images | Inventory, position: int, side: int, most_bytes: int) -> dict[str, str | Path]:
    """The `image` in its own shape, shrunk until it fits in `most_bytes`, and its `file`, to link to."""
    store = inventory.store
    source = (
        store.sources[inventory.rows[position]]
        if store.sources
        else pixels_for(store.preprocess, inventory, position)[..., 0]
    )
    try:
        pixels = read_for(source, store.preprocess, (side // 2, side // 2)).pixels
    except BadImageError:  # the file has gone since it was cached
        return {"image": ""}
    image = thumbnail_within(pixels, side, most_bytes)
    return {"image": image, "file": original_file(inventory, position)}


def original_file(inventory: Images | Inventory, position: int) -> Path | str:
    """Empty where there is none to link to. No link leads into a container."""
    file = file_of(inventory.store.sources[inventory.rows[position]]) if inventory.store.sources else None
    return Path(file).absolute() if file and not split_at_container(file)[1] else ""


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
