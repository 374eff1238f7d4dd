"""Two targets in one model against a model for each; ordinal against its rivals; and the cost of a useless column.

LEAVES is the folder of coffee leaves. Each score is that of the last epoch, so no choice has lifted it.
"""

import csv
import json
import random
import statistics
import time
from pathlib import Path

from race import arguments, scratch
from sklearn.metrics import cohen_kappa_score

import imgcls
from imgcls.system.memory import tune_memory

RECIPE = [
    "data=csv",
    "data.image_size=[64,128]",
    "trainer.max_epochs=5",
    "data.can_flip=true",
    "~report",
    "logger=none",
]
STRESS, SEVERITY = "data.label_column=predominant_stress", "data.label_column=severity"
SETTINGS = {
    "both targets": ["data.targets={predominant_stress:multiclass,severity:ordinal}"],
    "stress": [STRESS],
    "stress with a useless column": [STRESS, "data.input_columns=noise"],
    "severity, ordinal": [SEVERITY, "data.task=ordinal"],
    "severity, multiclass": [SEVERITY, "data.task=multiclass", "metric=quadratic_kappa"],
    "severity, rounded regression": [SEVERITY, "data.task=regression"],
}


def write_table(leaves: Path, path: Path, seed: int) -> None:
    """With a column of noise, and one split for all the settings."""
    rows, draws = list(csv.DictReader((leaves / "dataset.csv").read_text().splitlines())), random.Random(seed)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "noise", "split"])
        writer.writeheader()
        for row in rows:
            writer.writerow(row | {"noise": draws.gauss(), "split": "val" if draws.random() < 1 / 3 else "train"})


def scores_of(run: Path, setting: str) -> dict[str, float]:
    rows = list(csv.DictReader((run / "predictions/val_last_epoch.csv").read_text().splitlines()))
    columns = {setting.replace(",", " ").split()[0]: ("truth", "label")}
    if "truth" not in rows[0]:
        columns = {
            "stress": ("predominant_stress_truth", "predominant_stress"),
            "severity": ("severity_truth", "severity"),
        }
    scores = {}
    for name, titles in columns.items():
        truth, answers = ([min(max(round(float(row[title])), 0), 4) for row in rows] for title in titles)
        scores[f"{name} accuracy"] = statistics.mean(one == other for one, other in zip(truth, answers, strict=True))
        if name == "severity":
            scores["severity kappa"] = cohen_kappa_score(truth, answers, weights="quadratic")
    return scores


if __name__ == "__main__":
    parser = arguments(__doc__, "leaves")
    parser.add_argument("--only", nargs="+", default=list(SETTINGS), choices=list(SETTINGS))
    options, results = parser.parse_args(), []
    tune_memory()
    with scratch() as folder:
        for seed in range(1, options.trials + 1):
            write_table(options.leaves, table := folder / f"{seed}.csv", seed)
            for setting in options.only:
                keys = [*RECIPE, f"data.table={table}", f"data.images={options.leaves}/leaf", f"seed={seed}"]
                started = time.perf_counter()
                run = imgcls.train(*keys, *SETTINGS[setting], f"run_dir={folder}/run{len(results)}")
                results.append((setting, scores_of(run, setting) | {"seconds": time.perf_counter() - started}))
    for setting in options.only:
        own = [scores for name, scores in results if name == setting]
        print(setting, json.dumps({key: [round(scores[key], 4) for scores in own] for key in own[0]}))
        print("  mean", {key: round(statistics.mean(scores[key] for scores in own), 4) for key in own[0]})
