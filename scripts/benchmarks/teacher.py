"""What a strong clothing model is good for: flagging foreign images, int8, and teaching a ResNet-18.

TEACHER is a run of `model=dinov2_small` on CLOTHING. LEAVES holds leaf/, whose photos are foreign to it.
"""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

from race import Figures, arguments, python, race, scratch

STUDENT = ["model=resnet18", "data.image_size=96", "~report"]


def share_unknown(teacher: Path, images: Path) -> float:
    with scratch() as folder:
        output = folder / "flags.csv"
        python(
            "-m", "imgcls", "predict", f"checkpoint={teacher}", f"input={images}", "unknown=true", f"output={output}"
        )
        flags = [row["unknown"] == "1" for row in csv.DictReader(output.read_text("utf-8").splitlines())]
    return sum(flags) / len(flags)


def student(root: Path, run: Path, seed: int, *keys: str) -> Figures:
    python(
        "-m", "imgcls", "train", "data=folder", f"data.root={root}", *STUDENT, *keys, f"seed={seed}", f"run_dir={run}"
    )
    metrics = json.loads((run / "metrics.json").read_bytes())
    return {f"accuracy, {split}": metrics[split]["accuracy"] for split in ("val", "test")}


def hide_most_labels(root: Path, folder: Path) -> None:
    """Write labelled/, with every fourth training photo and all the others that are scored, and unlabelled/."""
    for split in ("validation", "test"):
        shutil.copytree(root / split, folder / "labelled" / split)
    for number, file in enumerate(sorted(root.glob("train/*/*.jpg"))):
        parent = folder / "unlabelled" if number % 4 else folder / "labelled/train" / file.parent.name
        parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, parent / file.name)


def compare_students(title: str, root: Path, folder: Path, trials: int, epochs: int, *taught: str) -> None:
    length = f"trainer.max_epochs={epochs}"
    students = {
        "distilled": lambda seed: student(root, folder / f"distilled{seed}", seed, length, "module=distil", *taught),
        "alone": lambda seed: student(root, folder / f"alone{seed}", seed, length),
    }
    race(title, trials, students)


if __name__ == "__main__":
    parser = arguments(__doc__, "teacher", "clothing", "leaves")
    parser.add_argument("--only", nargs="*", default=["unknown", "int8", "distil", "unlabelled"])
    options = parser.parse_args()
    teacher, root = options.teacher, options.clothing
    if "unknown" in options.only:
        for images in (root / "test", options.leaves / "leaf"):
            print(f"{images.name}: {share_unknown(teacher, images):.1%} unknown", flush=True)
    if "int8" in options.only:
        with scratch() as folder:
            words = ["export", f"checkpoint={teacher}", "quantize=int8", f"output={folder}/small.onnx"]
            subprocess.run([sys.executable, "-m", "imgcls", *words], check=False)
    if "distil" in options.only:
        with scratch() as folder:
            compare_students("Every label", root, folder, options.trials, 5, f"module.teacher={teacher}")
    if "unlabelled" in options.only:
        with scratch() as folder:
            hide_most_labels(root, folder)
            # A teacher of its own, which has seen no more labels than the students.
            keys = [f"data.root={folder}/labelled", "model=dinov2_small", "model.head_only=true", "data.image_size=168"]
            python("-m", "imgcls", "train", "data=folder", *keys, "~report", f"run_dir={folder}/teacher")
            taught = [f"module.teacher={folder}/teacher", f"module.unlabelled={folder}/unlabelled"]
            compare_students("A quarter of the labels", folder / "labelled", folder, options.trials, 10, *taught)
