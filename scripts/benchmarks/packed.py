"""The time to build the cache from a zip and from Parquet, beside folders; and the memory that shards need.

CLOTHING is the folder of clothing photos. The shards hold its training photos again and again, each with a few bytes of
its own at the end.
"""

import hashlib
import json
import re
import sys
import time
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
from race import Figures, arguments, python, race, scratch

SHARD = 5000


def write_parquet(path: Path, files: list[Path], first: int | None = None) -> None:
    rows = [
        {
            "image": {"bytes": file.read_bytes() + (b"" if first is None else b"%d" % (first + at)), "path": file.name},
            "label": file.parent.name,
        }
        for at, file in enumerate(files)
    ]
    path.parent.mkdir(exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path, row_group_size=100)


def build_cache(root: str, side: int) -> None:
    """In a process of its own: list the images and decode them. `pixels` is a digest of them all, in any order."""
    import numpy as np

    from imgcls import FolderDataModule
    from imgcls.spec import Preprocess

    data = FolderDataModule(root, group_duplicates=False)
    started = time.perf_counter()
    samples = data.make_listing().samples
    store = data.read_images(samples, Preprocess((side, side)), lambda: [False] * len(samples))
    seconds = time.perf_counter() - started
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024  # so it needs Linux
    rows = np.arange(min(len(store.facts), SHARD))
    digests = sorted(hashlib.sha256(image.tobytes()).digest() for image in store.take(rows, (side, side)))
    pixels = int(hashlib.sha256(b"".join(digests)).hexdigest()[:12], 16)
    print(json.dumps({"seconds": seconds, "peak MB": peak, "pixels": pixels}))


def measure(root: Path, side: int) -> Figures:
    with scratch():
        return python(__file__, "--build", root, side)


if __name__ == "__main__" and sys.argv[1:2] == ["--build"]:
    build_cache(sys.argv[2], int(sys.argv[3]))
elif __name__ == "__main__":
    options = arguments(__doc__, "clothing").parse_args()
    with scratch() as folder:
        with zipfile.ZipFile(folder / "photos.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(options.clothing.rglob("*.jpg")):
                archive.write(file, file.relative_to(options.clothing))
        for split in ("train", "validation", "test"):
            write_parquet(folder / f"parquet/{split}-0.parquet", sorted((options.clothing / split).rglob("*.jpg")))
        roots = {"folders": options.clothing, "zip": folder / "photos.zip", "Parquet": folder / "parquet"}
        contestants = {
            name: lambda _, root=root: {"seconds": measure(root, 224)["seconds"]} for name, root in roots.items()
        }
        race("The cache at 224 px", options.trials, contestants)

        print("The pixels are the same:", len({measure(root, 224)["pixels"] for root in roots.values()}) == 1)

        photos = sorted((options.clothing / "train").rglob("*.jpg"))
        for count in (10_000, 100_000):
            for first in range(0, count, SHARD):
                if not (shard := folder / f"shards/train-{first:06}.parquet").exists():
                    write_parquet(shard, [photos[at % len(photos)] for at in range(first, first + SHARD)], first)
            size = sum(file.stat().st_size for file in (folder / "shards").iterdir()) / 1e6
            figures = measure(folder / "shards", 32)
            print(
                f"{count:,} images in {size:,.0f} MB of shards: {figures['seconds']:.0f} s, a peak of {figures['peak MB']:,.0f} MB"
            )
