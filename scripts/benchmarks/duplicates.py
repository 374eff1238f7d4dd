"""Recall on planted copies, and false copies among untouched images: in any folders, and under a fixed camera."""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from imgcls.data.copies.confirm import confirm_copies
from imgcls.data.copies.look_alikes import find_duplicates
from imgcls.data.finder import find_images
from imgcls.data.store.cache import load_images
from imgcls.runs.groups import connected_groups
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


def write_cells(folder: Path, count: int, suffix: str) -> Path:
    """Different solar cells under one camera: each has faint stains of its own, and half have a crack or a spot."""
    draws = np.random.default_rng(0)
    for number in range(count):
        cell = Image.new("L", (300, 300), 40)
        pen, shade = ImageDraw.Draw(cell), int(draws.integers(140, 150))
        pen.rounded_rectangle((5, 5, 294, 294), 40, fill=shade)
        for y in (75, 225):
            pen.line((5, y, 294, y), fill=60, width=8)
        x, y = draws.integers(40, 240, 2).tolist()
        if number % 4 == 1:
            pen.line((x, y, x + 30, y + 18), fill=shade - 35, width=1)
        elif number % 4 == 3:
            pen.ellipse((x, y, x + 4, y + 4), fill=shade - 30)
        stains = Image.fromarray(draws.normal(0, 1, (20, 20)).astype(np.float32)).resize(cell.size)
        pixels = np.asarray(cell.filter(ImageFilter.GaussianBlur(0.7))) + np.asarray(stains)
        pixels = (pixels + draws.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
        (parent := folder / ("sound", "flawed")[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(parent / f"{number}{suffix}", quality=90)
    return folder


def matches(files: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that look alike, and those that are called copies."""
    store, rows = load_images(files, Preprocess((128, 128)), "none"), np.arange(len(files))
    sides = np.array([min(facts.height, facts.width) for facts in store.facts])
    alike = find_duplicates(store.arrays["thumbnails"], rows, sides)
    return alike, confirm_copies(store, rows, alike)


def measure(folder: Path, each: int, seed: int) -> None:
    files = [str(folder / name) for name in find_images(folder)[0]]
    alike, pairs = matches(files)
    print(f"\n{folder.name}: of {len(files):,} untouched images, {len(np.unique(alike)):,} look like another")
    print(f"  and {len(np.unique(pairs)):,} are called copies")
    for first, second in pairs[:12]:
        print(f"  {Path(files[first]).relative_to(folder)}  {Path(files[second]).relative_to(folder)}")
    originals = random.Random(seed).sample(range(len(files)), min(len(files), each * len(CHANGES)))
    kinds = [list(CHANGES)[number % len(CHANGES)] for number in range(len(originals))]
    with tempfile.TemporaryDirectory() as scratch:
        copies = [
            plant(files[at], Path(scratch, f"{at}.jpg"), *CHANGES[kind])
            for at, kind in zip(originals, kinds, strict=True)
        ]
        groups = connected_groups(len(files) + len(copies), matches(files + copies)[1])
    found = Counter(kind for n, kind in enumerate(kinds) if groups[originals[n]] == groups[len(files) + n])
    print(f"  found {found.total()} of {len(kinds)}: " + ", ".join(f"{k} {found[k]}/{kinds.count(k)}" for k in CHANGES))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--each", type=int, default=50, help="copies of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cells", type=int, default=2000, help="fixed-camera images to make")
    options = parser.parse_args()
    for path in options.folders:
        measure(path, options.each, options.seed)
    with tempfile.TemporaryDirectory() as made:
        for suffix in (".png", ".jpg") if options.cells else ():
            measure(write_cells(Path(made, f"cells{suffix}"), options.cells, suffix), options.each, options.seed)
