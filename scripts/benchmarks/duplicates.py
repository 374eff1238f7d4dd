"""Recall on planted copies, and the matches among untouched images. Give any folders of images."""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from imgcls.data.cache import load_images
from imgcls.data.duplicates import connect, find_duplicates
from imgcls.data.finder import find_images
from imgcls.spec import Preprocess

# A scale, a JPEG quality, and whether it is mirrored.
CHANGES = {
    "half size": (0.5, 90, False),
    "0.8 size": (0.8, 85, False),
    "double size": (2.0, 85, False),
    "quality 70": (1.0, 70, False),
    "quality 30": (1.0, 30, False),
    "mirrored": (1.0, 85, True),
    "all three": (0.6, 60, True),
}


def plant(source: str, target: Path, scale: float, quality: int, mirrored: bool) -> str:
    image = ImageOps.exif_transpose(Image.open(source)).convert("RGB")
    image = image.resize((round(image.width * scale), round(image.height * scale)))
    (ImageOps.mirror(image) if mirrored else image).save(target, quality=quality)
    return str(target)


def matches(files: list[str]) -> np.ndarray:
    store = load_images(files, Preprocess((128, 128)), "none")
    sides = np.array([min(facts.height, facts.width) for facts in store.facts])
    return find_duplicates(store.arrays["thumbnails"], np.arange(len(files)), sides)


def measure(folder: Path, each: int, seed: int) -> None:
    files = [str(folder / name) for name in find_images(folder)[0]]
    pairs = matches(files)
    print(f"\n{folder.name}: {len(pairs)} matches among {len(files):,} untouched images")
    for first, second in pairs[:12]:
        print(f"  {Path(files[first]).relative_to(folder)}  {Path(files[second]).relative_to(folder)}")
    originals = random.Random(seed).sample(range(len(files)), min(len(files), each * len(CHANGES)))
    kinds = [list(CHANGES)[number % len(CHANGES)] for number in range(len(originals))]
    with tempfile.TemporaryDirectory() as scratch:
        copies = [
            plant(files[at], Path(scratch, f"{at}.jpg"), *CHANGES[kind])
            for at, kind in zip(originals, kinds, strict=True)
        ]
        groups = connect(len(files) + len(copies), matches(files + copies))
    found = Counter(kind for n, kind in enumerate(kinds) if groups[originals[n]] == groups[len(files) + n])
    print(f"  found {found.total()} of {len(kinds)}: " + ", ".join(f"{k} {found[k]}/{kinds.count(k)}" for k in CHANGES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--each", type=int, default=50, help="copies of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for path in options.folders:
        measure(path, options.each, options.seed)
