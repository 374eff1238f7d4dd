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

if __name__ == "__main__":
    options = arguments(__doc__, "leaves").parse_args()
    listed = list(csv.DictReader((options.leaves / "dataset.csv").read_text().splitlines()))
    results = []
    with scratch() as folder:
        for seed in range(options.trials):
            random.Random(seed).shuffle(listed)
            healthy, diseased = (
                [row["id"] for row in listed if (row["predominant_stress"] == "0") == is_healthy]
                for is_healthy in (True, False)
            )
            rows = [(each, "healthy", "test" if at < 90 else "train") for at, each in enumerate(healthy)]
            rows += [(each, "diseased", "test") for each in diseased[:60]]
            with (folder / "table.csv").open("w", newline="") as file:
                csv.writer(file).writerows([("id", "label", "split"), *rows])
            data = ["data=csv", f"data.table={folder}/table.csv", f"data.images={options.leaves}/leaf"]
            run = imgcls.train(*data, "model=good_only", "~report", f"seed={seed}", f"run_dir={folder}/{seed}")
            test = json.loads((Path(run) / "metrics.json").read_bytes())["test"]
            recalls = [own["recall"] for own in test["per_class"].values()]
            results.append(
                {
                    "AUROC": test["auroc"],
                    "stated": test["false_alarms"],
                    "false alarms": 1 - recalls[0],
                    "found": recalls[1],
                }
            )
    for name in results[0]:
        values = [each[name] for each in results]
        print(f"RESULT {name}: {statistics.mean(values):.4f} ({min(values):.4f} to {max(values):.4f})")
