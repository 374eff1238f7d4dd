"""The size of a report on 100,000 images, and the time that it takes to write and to open.

A tiny model is trained on the JPEGs below PHOTOS, which are dealt into made-up classes. Its validation predictions are
then replaced by 100,000 random ones, about a fifth of them wrong, whose ids repeat those of the photos.
"""

import csv
import json
import shutil
import statistics
import time
from pathlib import Path

import torch
from playwright.sync_api import sync_playwright
from race import arguments, python, scratch
from review import QUIET

import imgcls
from imgcls.evaluation.scored import Scored, read_predictions
from imgcls.evaluation.scorer import FairScore, save_score
from imgcls.runs.folder import RunFolder

IMAGES = 100_000
TINY = ["model=small_cnn", "data.image_size=16", "trainer.max_epochs=1", "logger=none", "~report"]


def large_run(photos: Path, classes: int, folder: Path) -> RunFolder:
    files = sorted(photos.rglob("*.jpg"))
    rows = [(file.relative_to(photos).as_posix(), f"class {at % classes}") for at, file in enumerate(files)]
    with (folder / "table.csv").open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows([("image_id", "label"), *rows])
    data = ["data=csv", f"data.table={folder}/table.csv", f"data.images={photos}", "data.val_fraction=0.5"]
    run = RunFolder(imgcls.train(*data, *TINY, f"run_dir={folder}/run{classes}"))

    torch.manual_seed(0)
    small = read_predictions(run, "val")
    repeated = small.select([at % len(small.ids) for at in range(IMAGES)])
    answers = torch.where(torch.rand(IMAGES) < 0.2, torch.randint(classes, (IMAGES,)), repeated.targets)
    logits = torch.randn(IMAGES, classes).scatter_(1, answers[:, None], 4 + 6 * torch.rand(IMAGES, 1))
    large = Scored(small.tasks, repeated.ids, logits.softmax(dim=1), repeated.targets)
    metrics = run.read_metrics() | {"val": save_score(run, "val", FairScore(large, 0, False))}
    run.metrics.write_text(json.dumps(metrics), encoding="utf-8")
    return run


def seconds_to_open(report: Path) -> float:
    """In a new browser, from asking for the page until it has loaded and has been drawn."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.evaluate("new Promise(drawn => requestAnimationFrame(() => setTimeout(drawn)))")
        return time.perf_counter() - started


if __name__ == "__main__":
    parser = arguments(__doc__, "photos")
    parser.add_argument("--classes", type=int, nargs="+", default=[81, 1000])
    options = parser.parse_args()
    with scratch() as folder:
        for classes in options.classes:
            run = large_run(options.photos, classes, folder)
            writing = python("-m", "imgcls", "report", f"run={run.path}")["seconds"]
            opening = statistics.median(seconds_to_open(run.report) for _ in range(options.trials))
            size = run.report.stat().st_size / 1e6
            print(f"{classes} classes: {size:.1f} MB, written in {writing:.0f} s, opened in {opening:.2f} s")
