"""The exported script against `predict`, and what whole JPEGs cost the cache. PHOTOS is a folder of 2048×1024 JPEGs.

The model is ResNet-18 at 224 px. `--trials 1` takes about two minutes on two cores.
"""

import json
import sys
import time
from pathlib import Path

from race import Figures, arguments, copy_photos, python, race, scratch


def build_cache(folder: str, rule: str) -> None:
    from imgcls.data.store.cache import load_images
    from imgcls.spec import Preprocess
    from imgcls.system.memory import tune_memory

    tune_memory()
    files, started = sorted(map(str, Path(folder).rglob("*.jpg"))), time.perf_counter()
    load_images(files, Preprocess((224, 224), margin=1.14, reduces_jpegs=rule == "reduced"), "disk")
    print(json.dumps({"seconds": time.perf_counter() - started}))


def cache_seconds(folder: Path, rule: str) -> Figures:
    with scratch():
        return python(__file__, "--build", folder, rule)


if __name__ == "__main__" and sys.argv[1:2] == ["--build"]:
    build_cache(*sys.argv[2:])
elif __name__ == "__main__":
    options = arguments(__doc__, "photos").parse_args()
    with scratch() as folder:
        copy_photos(options.photos, folder / "few", 16)
        copy_photos(options.photos, images := folder / "images", 1000)
        data = ["data=folder", f"data.root={folder}/few", "model=resnet18", "data.image_size=224"]
        python("-m", "imgcls", "train", *data, "debug=fast", f"run_dir={folder}/run")
        python("-m", "imgcls", "export", f"checkpoint={folder}/run", "format=python", f"output={folder}/shipped")
        script = folder / "shipped/predict.py"
        predict = ["-m", "imgcls", "predict", f"checkpoint={folder}/run", "device=cpu", f"output={folder}/out.csv"]
        one = {
            "the script": lambda _: python(script, images / "a/0.jpg"),
            "import torch, timm": lambda _: python("-c", "import torch, timm"),
        }
        race("One photo", max(3, options.trials), one)
        many = {
            "the script": lambda _: python(script, images),
            "predict": lambda _: python(*predict, f"input={images}", "probabilities=true"),
        }
        race("1,000 large JPEGs", options.trials, many)
        rules = {rule: lambda _, rule=rule: cache_seconds(images / "a", rule) for rule in ("reduced", "whole")}
        race("The cache of 500 large JPEGs at 224 px", max(3, options.trials), rules)
