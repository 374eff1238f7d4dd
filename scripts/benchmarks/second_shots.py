"""What keeping second shots together does to the score of a frozen head, on real sets and in a simulation.

Each of SETS is a folder with train/ and test/, or a table with the columns image, label and split. The simulation
gives arbitrary labels to the first photos of --objects, so that 50% is the true score, and shoots each five times.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from race import scratch
from sklearn.linear_model import RidgeClassifier
from sklearn.preprocessing import scale

from imgcls import CsvDataModule, FolderDataModule
from imgcls.analysis.labelling.embeddings import embed_once
from imgcls.config.compose import compose_jobs
from imgcls.config.pretrained import pretrained_classifier
from imgcls.data.preparing.preparation import survey
from imgcls.inference.predictor import Predictor
from imgcls.spec import Preprocess
from imgcls.tasks.interface import ModelNeeds

OBJECTS, SHOTS, SEEDS = 150, 5, (0, 1, 2)
# At most: the turn in degrees, the zoom, the shift as a share of the side, and the change of light.
CHANGES = {"slight": (7, 0.12, 0.04, 0.1), "clear": (15, 0.25, 0.08, 0.2), "large": (45, 0.5, 0.15, 0.4)}


def scores(path: Path, predictor: Predictor) -> str:
    figures = []
    for group_shots in (False, True):
        data = (FolderDataModule if path.is_dir() else CsvDataModule)(path, group_shots=group_shots, cache="none")
        inventory = survey(data, ModelNeeds(Preprocess((32, 32))))
        features = scale(embed_once(predictor, [sample.path for sample in inventory.samples]).astype(float))
        labels = np.array([sample.labels[0] for sample in inventory.samples])
        out_of_fold, test = [], []
        for seed in SEEDS:
            right, votes = [], 0
            for fold in range(5):
                splits = np.array(inventory.split(replace(data.options, fold=fold, split_seed=seed))[0])
                head = RidgeClassifier(alpha=500).fit(features[splits == "train"], labels[splits == "train"])
                right += (head.predict(features) == labels)[splits == "val"].tolist()
                votes += head.decision_function(features)
            if "test" in splits:  # by the folds' average, as in `crossval`
                test += (head.classes_[votes.argmax(axis=1)] == labels)[splits == "test"].tolist()
            out_of_fold.append(f"{100 * np.mean(right):.1f}")
        on_test = f", test {100 * np.mean(test):.1f}" if test else ""
        figures.append(f"group_shots={group_shots}: out of fold {' '.join(out_of_fold)}{on_test}")
    return "; ".join(figures)


def shoot(photos: list[Path], folder: Path, turn: float, zoom: float, shift: float, light: float) -> Path:
    draws = np.random.default_rng(0)
    for number, photo in enumerate(photos):
        (parent := folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = cv2.resize(cv2.imread(str(photo)), (160, 160), interpolation=cv2.INTER_AREA)
        for _ in range(SHOTS):
            move = cv2.getRotationMatrix2D((80, 80), draws.uniform(-turn, turn), 1 + draws.uniform(0, zoom))
            move[:, 2] += 160 * draws.uniform(-shift, shift, 2)
            view = cv2.warpAffine(pixels, move, (160, 160), borderMode=cv2.BORDER_REFLECT)
            view = view * (1 + draws.uniform(-light, light)) * (1 + draws.uniform(-light, light, 3) / 5)
            cv2.imwrite(str(parent / f"{draws.integers(10**12)}.jpg"), view.clip(0, 255).astype(np.uint8))
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", type=lambda text: Path(text).resolve())
    parser.add_argument("--objects", type=Path, help="a folder of photos, each of another object")
    parser.add_argument("--model", nargs="+", default=["model=resnet18", "data.image_size=160"])
    options = parser.parse_args()
    predictor = Predictor(pretrained_classifier(compose_jobs("label", options.model)[0]))
    for path in options.sets:
        print(f"{path.name}: {scores(path, predictor)}", flush=True)
    for name, change in CHANGES.items() if options.objects else ():
        with scratch() as folder:
            photos = random.Random(0).sample(sorted(options.objects.rglob("*.jpg")), OBJECTS)
            print(f"{name} changes: {scores(shoot(photos, folder / 'shots', *change), predictor)}", flush=True)
