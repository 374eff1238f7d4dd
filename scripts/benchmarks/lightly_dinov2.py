"""LightlyTrain on DINOv2-small: lightly_dinov2.py ROOT SIZE EPOCHS PRECISION MODE WEIGHTS. MODE is all or frozen.

LightlyTrain is AGPL, so this runs in an environment of its own, and imports nothing of this project.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

os.environ["LIGHTLY_TRAIN_EVENTS_DISABLED"] = "1"  # or it sends usage events

import lightly_train

BATCH = 16  # its default
RATES = {"all": 3e-5, "frozen": 3e-3}  # the best that were found for it

if __name__ == "__main__":
    root, size, epochs = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    precision, mode, weights = sys.argv[4:]
    classes = sorted(folder.name for folder in (root / "train").iterdir())
    steps = epochs * len(list(root.glob("train/*/*.jpg"))) // BATCH
    with tempfile.TemporaryDirectory() as out:
        lightly_train.train_image_classification(
            out=out,
            overwrite=True,
            model="dinov2/vits14-noreg",
            data={"train": root / "train", "val": root / "validation", "classes": dict(enumerate(classes))},
            steps=steps,
            batch_size=BATCH,
            precision=precision,
            model_args={
                "backbone_weights": weights,
                "backbone_freeze": mode == "frozen",
                "lr": RATES[mode],
                "lr_warmup_steps": steps // 10 if mode == "all" else 0,  # its default would warm up for the whole run
            },
            # Its default crops, down to a fifth of the image, are made for far longer runs.
            transform_args={"image_size": (size, size), "random_crop": {"min_scale": 0.7}, "color_jitter": None},
        )
        model = lightly_train.load_model(f"{out}/exported_models/exported_best.pt")
    right: dict[str, list[bool]] = {"validation": [], "test": []}
    for split, answers in right.items():
        files = sorted(root.glob(f"{split}/*/*.jpg"))
        for batch in (files[at : at + BATCH] for at in range(0, len(files), BATCH)):
            labels = [classes[int(answer["labels"][0])] for answer in model.predict_batch(batch)]
            answers += [label == file.parent.name for label, file in zip(labels, batch, strict=True)]
    right["both"] = right["validation"] + right["test"]
    print(json.dumps({f"accuracy, {split}": sum(answers) / len(answers) for split, answers in right.items()}))
