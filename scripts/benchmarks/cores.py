"""Building the cache on one core and on all of them, in threads and in processes. It needs Linux.

CLOTHING is the folder of clothing photos, which are enlarged to 500×375 for this.
"""

import json
import os
import sys
import time
from pathlib import Path

from PIL import Image
from race import Figures, arguments, python, race, scratch


def build_cache(folder: str, mode: str) -> None:
    if mode == "one core":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    from imgcls.data.store.cache import load_images
    from imgcls.spec import Preprocess
    from imgcls.system import cores
    from imgcls.system.memory import tune_memory

    tune_memory()
    cores._CORES_FOR_THREADS = 1 if mode == "processes" else 1000
    files, started = sorted(map(str, Path(folder).iterdir())), time.perf_counter()
    load_images(files, Preprocess((224, 224), margin=1.14), "disk")
    print(json.dumps({"seconds": time.perf_counter() - started}))


def measure(folder: Path, mode: str) -> Figures:
    with scratch():
        return python(__file__, "--build", folder, mode)


if __name__ == "__main__" and sys.argv[1:2] == ["--build"]:
    build_cache(*sys.argv[2:])
elif __name__ == "__main__":
    options = arguments(__doc__, "clothing").parse_args()
    with scratch() as folder:
        (photos := folder / "photos").mkdir()
        for number, file in enumerate(options.clothing.rglob("*.jpg")):
            Image.open(file).resize((500, 375)).save(photos / f"{number}.jpg", quality=90)
        modes = ("threads", "processes", "one core")
        race(
            "The cache at 224 px", options.trials, {mode: lambda _, mode=mode: measure(photos, mode) for mode in modes}
        )
