"""Made-up images in class folders, for the benchmarks that need many and no particular ones."""

from pathlib import Path

import cv2
import numpy as np


def write_images(folder: Path, count: int, classes: int, side: int) -> None:
    """JPEGs of random blotches. Those of a class share a pattern, so that a network can learn them."""
    random = np.random.default_rng(0)
    patterns = random.integers(0, 128, (classes, 8, 8, 3), np.uint8)
    for label in range(classes):
        (folder / str(label)).mkdir(parents=True)
        for number in range(label, count, classes):
            blotches = patterns[label] + random.integers(0, 128, (8, 8, 3), np.uint8)
            cv2.imwrite(str(folder / f"{label}/{number}.jpg"), cv2.resize(blotches, (side, side)))
