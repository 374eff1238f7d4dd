"""`model=good_only` on the healthy coffee leaves: its AUROC, and its false alarms on unseen ones. LEAVES is the folder.

Each seed tests on a random 90 of the healthy leaves and 60 of the diseased, and learns from the other healthy ones.
"""

import csv
import json
import random
import statistics
from pathlib import Path

from race import arguments, scratch

import imgcls


def measure(leaves: Path, rows: list[tuple[str, str, str]], folder: Path, seed: int, *keys: str) -> dict[str, float]:
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "label", "split"), *rows])
    data = ["data=csv", f"data.table={folder}/table.csv", f"data.images={leaves}/leaf"]
    run = imgcls.train(*data, *keys, "model=good_only", "~report", f"seed={seed}", f"run_dir={folder}/{seed}")
    test = json.loads((Path(run) / "metrics.json").read_bytes())["test"]
    passed, found = (own["recall"] for own in test["per_class"].values())
    return {"AUROC": test["auroc"], "stated": test["false_alarms"], "false alarms": 1 - passed, "found": found}


if __name__ == "__main__":
    parser = arguments(__doc__, "leaves")
    parser.add_argument("--keys", nargs="*", default=[], help="for the runs, such as data.group_shots=false")
    options = parser.parse_args()
    listed = list(csv.DictReader((options.leaves / "dataset.csv").read_text().splitlines()))
    results = []
    with scratch() as folder:
        for seed in range(options.trials):
            random.Random(seed).shuffle(listed)
            healthy = [row["id"] for row in listed if row["predominant_stress"] == "0"]
            diseased = [row["id"] for row in listed if row["predominant_stress"] != "0"]
            rows = [(each, "healthy", "test" if at < 90 else "train") for at, each in enumerate(healthy)]
            rows += [(each, "diseased", "test") for each in diseased[:60]]
            results.append(measure(options.leaves, rows, folder, seed, *options.keys))
    for name in results[0]:
        values = [each[name] for each in results]
        print(f"RESULT {name}: {statistics.mean(values):.4f} ({min(values):.4f} to {max(values):.4f})")
