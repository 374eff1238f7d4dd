"""How much of the accuracy that wrong labels cost is won back by one round of review in the report.

CLOTHING has train/, validation/ and test/. A share of the training and validation labels is changed at random. A
cross-validation ranks the suspects, and a browser steps through its report and answers each from the true labels.
Models are then trained on the true, the changed and the reviewed labels, and scored on the untouched test split.
The runs go to FOLDER, where the same command carries on if it was stopped. Further words are keys for all the runs.
"""

import csv
import json
import random
import shutil
import statistics
from pathlib import Path

from playwright.sync_api import sync_playwright
from race import arguments, python

import imgcls
from imgcls.models.accelerators import describe_hardware
from imgcls.tables.writer import read_written_table

CHANGED_SHARE = 0.05
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def change_labels(truth: dict[str, str]) -> dict[str, str]:
    draw, classes = random.Random(0), sorted(set(truth.values()))
    ids = [image_id for image_id in truth if not image_id.startswith("test/")]
    chosen = draw.sample(ids, round(CHANGED_SHARE * len(ids)))
    return truth | {image_id: draw.choice([name for name in classes if name != truth[image_id]]) for image_id in chosen}


def table_of(labels: dict[str, str], path: Path) -> str:
    rows = [(image_id, label, image_id.partition("/")[0]) for image_id, label in labels.items()]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("image_id", "label", "split"), *rows])
    return f"data.table={path}"


def review(report: Path, truth: dict[str, str], corrections: Path) -> list[str]:
    """Give each suspect on the page its true label, and download the corrections. Returns the ids that were seen."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        page.goto(report.as_uri())
        page.locator("#suspect-cards .picture").first.click()
        seen = []
        for _ in range(int(page.inner_text("#place").split()[-1])):
            seen.append(page.inner_text("#viewer .id"))
            if page.inner_text("#viewer b >> nth=0") == truth[seen[-1]]:
                page.keyboard.press("k")
            else:
                page.select_option("#picker select", truth[seen[-1]])
                page.click("#relabel button")
        page.keyboard.press("Escape")
        with page.expect_download() as download:
            page.click("#download-corrections")
        download.value.save_as(corrections)
    return seen


def test_accuracy(keys: list[str], run: Path) -> float:
    if not (run / "metrics.json").exists():
        imgcls.train(*keys, "~report", f"run_dir={run}", f"resume={run}")
    return json.loads((run / "metrics.json").read_bytes())["test"]["accuracy"]


def gain(scores: list[float], baseline: list[float]) -> str:
    """The mean difference between runs with the same seed, and its standard error."""
    points = [100 * (score - base) for score, base in zip(scores, baseline, strict=True)]
    error = statistics.stdev(points) / len(points) ** 0.5 if len(points) > 1 else float("nan")
    return f"{statistics.mean(points):+.1f} ± {error:.1f} points"


if __name__ == "__main__":
    parser = arguments(__doc__, "clothing", "folder")
    parser.add_argument("keys", nargs="*")
    options = parser.parse_intermixed_args()
    files = sorted(options.clothing.glob("*/*/*.jpg"))
    truth = {file.relative_to(options.clothing).as_posix(): file.parent.name for file in files}
    changed = change_labels(truth)
    wrong = {image_id for image_id in truth if changed[image_id] != truth[image_id]}
    keys = ["data=csv", f"data.images={options.clothing}", "data.split_column=split", "logger=none", *options.keys]

    (folder := options.folder).mkdir(parents=True, exist_ok=True)
    true_table, changed_table = table_of(truth, folder / "true.csv"), table_of(changed, folder / "changed.csv")
    folds, corrections = folder / "folds", folder / "corrections.csv"
    if not (folds / "report.html").exists():
        fold_keys = ["data.folds=3", "score_test=false", f"run_dir={folds}", f"resume={folds}"]
        python("-m", "imgcls", "crossval", *keys, changed_table, *fold_keys)
    if not (seen_file := folder / "seen.json").exists():
        seen_file.write_text(json.dumps(review(folds / "report.html", truth, corrections)), encoding="utf-8")
    seen = json.loads(seen_file.read_bytes())
    mended = len(read_written_table(corrections))
    labels = {
        "true": [true_table],
        "changed": [changed_table],
        "reviewed": [changed_table, f"data.corrections={corrections}"],
    }
    scores: dict[str, list[float]] = {name: [] for name in labels}
    for seed in range(options.trials):
        for name, own in labels.items():
            scores[name].append(test_accuracy([*keys, *own, f"seed={seed}"], folder / f"{name}{seed}"))

    print(f"\n{describe_hardware()}\n{len(wrong)} labels were changed. Reviewing {len(seen)} suspects mended {mended}.")
    for count in (100, 200):
        print(f"  The first {count} suspects hold {len(wrong.intersection(seen[:count]))} of them.")
    for name, values in scores.items():
        print(f"  {name} labels: test accuracy {statistics.mean(values):.4f}; by seed {[round(v, 4) for v in values]}")
    for name in ("true", "reviewed"):
        print(f"  {name} labels over changed labels: {gain(scores[name], scores['changed'])}")
