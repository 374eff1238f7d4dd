"""What the search for second shots adds to `imgcls check`, and how its time and memory grow to a million images."""

import time
import tracemalloc

import numpy as np
from checking import measured, write_images
from contestants import read_idx
from race import arguments, race, scratch

from imgcls.data.copies.series import find_series
from imgcls.data.samples import Listing, Sample
from imgcls.images.sketches import sketch


def search(images: np.ndarray, labels: np.ndarray, count: int) -> str:
    """Each image gets a tint of its own, so that all of a sketch's bins are used and no two are the same."""
    draws, parts = np.random.default_rng(0), []
    for rows in np.array_split(np.arange(count) % len(images), count // 200):
        parts.append(sketch((images[rows][..., None] * draws.uniform(0.3, 1, (len(rows), 1, 1, 3))).astype(np.uint8)))
    names = [f"{labels[at % len(images)]}/photo_{at // 7}_{at % 7}.png" for at in range(count)]
    samples, sketches = [Sample(name, name, (name[0],)) for name in names], np.concatenate(parts)
    arguments = samples, sketches, Listing(samples), np.arange(count), np.zeros((0, 2), int)
    started = time.perf_counter()
    find_series(*arguments)
    seconds = time.perf_counter() - started
    tracemalloc.start()
    find_series(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:.1f} s, {peak / 1e6:,.0f} MB"


if __name__ == "__main__":
    parser = arguments(__doc__, "fashion")
    parser.add_argument("--images", type=int, nargs="*", default=[100_000, 1_000_000])
    options = parser.parse_args()
    images, labels = (tensor.numpy() for tensor in read_idx(str(options.fashion)))
    with scratch() as folder:
        write_images(options.fashion, root := folder / "images", 100_000)
        keys = ["check", "data=folder", f"data.root={root}"]
        checks = {
            f"data.group_shots={on}": lambda trial, on=on: measured(
                *keys, f"data.group_shots={on}", f"run_dir={folder}/{on}{trial}"
            )
            for on in ("false", "true")
        }
        race("imgcls check on 100,000 images", options.trials, checks)
    # These come last, because a child process inherits the peak of memory.
    for count in options.images:
        print(f"The search among {count:,} images: {search(images, labels, count)}", flush=True)
