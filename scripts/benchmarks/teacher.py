"""What a strong clothing model is good for: flagging foreign images, int8, and teaching a ResNet-18.

TEACHER is a run of `model=dinov2_small` on CLOTHING. LEAVES holds leaf/, whose photos are foreign to it.
"""

import csv
import json
import subprocess
import sys
from pathlib import Path

from race import Figures, arguments, python, race, scratch

STUDENT = ["model=resnet18", "data.image_size=96", "trainer.max_epochs=5", "~report"]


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


if __name__ == "__main__":
    parser = arguments(__doc__, "teacher", "clothing", "leaves")
    parser.add_argument("--only", nargs="*", default=["unknown", "int8", "distil"])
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
            taught = ["module=distil", f"module.teacher={teacher}"]
            students = {
                "distilled": lambda seed: student(root, folder / f"distilled{seed}", seed, *taught),
                "alone": lambda seed: student(root, folder / f"alone{seed}", seed),
            }
            race("ResNet-18 with and without the teacher", options.trials, students)
