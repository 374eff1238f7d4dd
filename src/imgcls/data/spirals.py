"""The two-spirals problem. A point (x, y) travels as a picture of one pixel and two channels."""

import math
from collections.abc import Callable

import numpy as np

from ..spec import Preprocess
from .datamodule import ImageDataModule
from .samples import Listing, Sample
from .store.images import ImageFacts, ImageStore, array_name


class SpiralsDataModule(ImageDataModule):
    """Two classes of points that wind around each other."""

    name = "spirals"
    channel_choices = (2,)

    def list_samples(self) -> Listing:
        """Lang and Witbrock's 97 points a spiral train; the points halfway between them validate."""
        self.points: dict[str, np.ndarray] = {}
        samples = []
        for label, sign in (("a", 1), ("b", -1)):
            for step in np.arange(0, 96.5, 0.5):
                angle, radius = step * math.pi / 16, sign * 6.5 * (104 - step) / 104
                sample = Sample(f"{label}/{step:g}", "", (label,), "val" if step % 1 else "train")
                self.points[sample.id] = np.array([radius * math.sin(angle), radius * math.cos(angle)], np.float32)
                samples.append(sample)
        return Listing(samples)

    def source(self, sample: Sample) -> np.ndarray:
        return self.points[sample.id]

    def read_images(
        self, samples: list[Sample], preprocess: Preprocess, is_scored: Callable[[], list[bool]]
    ) -> ImageStore:
        points = np.stack([self.source(sample) for sample in samples]).reshape(-1, 1, 1, 2)
        return ImageStore([], preprocess, [ImageFacts()] * len(samples), {array_name((1, 1)): points})
