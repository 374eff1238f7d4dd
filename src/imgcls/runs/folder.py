"""A run's folder: what is in it, and claiming one."""

import csv
import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from natsort import natsorted

from ..errors import UserError, some
from ..spec import LONE
from ..system.file_names import as_utf8
from ..system.files import absolute_path, leftover_partials
from ..tables.writer import read_written_table

FORMAT_VERSION = 3  # of the folder; checkpoints have their own
SPLITS = ("test", "val_last_epoch", "oof_last_epoch", "val", "oof")  # those that no choice lifted come first
_LOCK_SECONDS = 7  # a killed run's loader workers hold its lock for up to five
_OUR_FILES = (
    *("README.md", "config.yaml", "log.txt", "history.csv", "metrics.json", "split.csv", "skipped.csv"),
    *(
        "groups.csv",
        "second_shots.csv",
        "sketches.npz",
        "subjects.csv",
        "pooling.json",
        "boxes.csv",
        "environment.json",
        "report.html",
        "findings.csv",
        "exclude.txt",
        "results.csv",
        "results.json",
    ),
    *(
        "label_issues.csv",
        "corrections.csv",
        "folds.csv",
        "comparison.csv",
        "blend.json",
        "leaderboard.csv",
        "study.db",
        "predictions",
        "checkpoints",
        "code",
        "plots",
    ),
)


class RunFolder:
    """The paths of a run's files, and ways to read them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config, self.log = path / "config.yaml", path / "log.txt"
        self.history, self.split = path / "history.csv", path / "split.csv"
        self.groups, self.blend = path / "groups.csv", path / "blend.json"
        self.second_shots, self.sketches = path / "second_shots.csv", path / "sketches.npz"
        self.subjects, self.pooling, self.boxes = path / "subjects.csv", path / "pooling.json", path / "boxes.csv"
        self.report, self.plots = path / "report.html", path / "plots"
        self.metrics = path / "metrics.json"  # written last, so it marks a finished run
        self.best, self.last = path / "checkpoints/best.ckpt", path / "checkpoints/last.ckpt"
        self.known_images = path / "checkpoints/known_images.npz"

    @property
    def model(self) -> Path:
        """The checkpoint that stands for the run in `predict`, `export` and the report."""
        return self.best if self.best.exists() else self.last

    def predictions(self, split: str) -> Path:
        return self.path / "predictions" / f"{split}.csv"

    def image_predictions(self, split: str) -> Path:
        """The same file, unless that has a row for each subject."""
        own = self.predictions(f"{split}_images")
        return own if own.exists() else self.predictions(split)

    def of_target(self, number: int) -> "RunFolder":
        return TargetView(self.path, number)

    def targets(self) -> dict[str, "RunFolder"]:
        """The files of each target of a finished run. Those of a lone target are the run's own."""
        names = self.read_metrics().get("targets", ())
        return {name: self.of_target(number) for number, name in enumerate(names)} or {LONE: self}

    def read_metrics(self) -> dict[str, Any]:
        if not self.metrics.exists():
            raise UserError(
                f"{self.path} is not a finished run: it has no metrics.json. If it was stopped, resume= it."
            )
        return json.loads(self.metrics.read_bytes())

    def read_splits(self) -> dict[str, str]:
        return {row["image_id"]: row["split"] for row in read_written_table(self.split)}

    def read_history(self) -> list[dict[str, float]]:
        """A row for each epoch so far."""
        lines = self.history.read_text(encoding="utf-8-sig").splitlines() if self.history.exists() else []
        return [
            {name: int(cell) if name == "epoch" else float(cell) for name, cell in row.items() if cell}
            for row in csv.DictReader(lines)
        ]

    def read_blend(self) -> list[tuple[Path, float]]:
        """The runs inside it that `imgcls auto` has chosen so far, with their weights. Any other folder has none."""
        weights = json.loads(self.blend.read_bytes()) if self.blend.is_file() else {}
        return [(self.path / Path(name).name, weight) for name, weight in weights.items()]

    def folds(self) -> list["RunFolder"]:
        """Of a cross-validation."""
        return [RunFolder(file.parent) for file in natsorted(self.path.glob("fold_[0-9]*/config.yaml"))]

    @contextmanager
    def held(self) -> Iterator["RunFolder"]:
        """Keep other processes out. The system frees the lock however this one ends."""
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=_LOCK_SECONDS)
        except Timeout as error:
            raise UserError(f"{self.path} is in use by a live process. Stop that one, or wait for it.") from error
        with lock:
            for leftover in leftover_partials(self.path) + leftover_partials(self.last.parent):
                leftover.unlink()
            yield self


class TargetView(RunFolder):
    """A run under `data.targets`, as if one of its columns were its only one. Reports and advice then need no change."""

    def __init__(self, path: Path, number: int) -> None:
        super().__init__(path)
        self.number, self.stem = number, f"target_{number + 1}"  # a column's name may be no name for a file
        self.plots = self.plots / self.stem
        if number:
            self.report = path / f"report_{self.stem}.html"

    def predictions(self, split: str) -> Path:
        return self.path / "predictions" / self.stem / f"{split}.csv"

    def folds(self) -> list[RunFolder]:
        return [fold.of_target(self.number) for fold in super().folds()]

    def read_metrics(self) -> dict[str, Any]:
        whole = super().read_metrics()
        name, task = list(whole["targets"].items())[self.number]
        splits = {split: whole[split]["targets"] for split in SPLITS if split in whole}
        own = {split: targets[name] for split, targets in splits.items() if name in targets}
        if "folds" in whole:
            own["folds"] = {key.removeprefix(f"{name}_"): over for key, over in whole["folds"].items()}
        shared = {key: whole[key] for key in ("best_epoch",) if key in whole}
        return task | shared | own | {"target": name, "metric": whole["metric"].removeprefix(f"{name}_")}

    def read_history(self) -> list[dict[str, float]]:
        name = self.read_metrics()["target"]
        return [
            {key.replace(f"_{name}_", "_", 1): value for key, value in row.items()} for row in super().read_history()
        ]


@contextmanager
def new_run(
    run_dir: str | None, name: str, class_parents: Sequence[Path] = (), also_writes: Sequence[str] = ()
) -> Iterator[RunFolder]:
    """Hold `run_dir`, or else a new numbered folder in runs/. If nothing is written, none is left.

    `also_writes` has patterns for what this command puts there beside a run's usual files.
    """
    path = absolute_path(run_dir or "runs")
    if (spelt := as_utf8(str(path))) != str(path):  # the loggers cannot write there
        raise UserError(f"The path {spelt} is not UTF-8. Rename that folder, or set run_dir to one elsewhere.")
    for parent in class_parents:
        if path.resolve().is_relative_to(parent.resolve()):
            raise UserError(f"{path} is inside the data folder {parent}. Set run_dir to a folder outside it.")
    if not run_dir:
        path = _numbered_folder(path, re.sub(r"[^\w.+-]+", "-", name)[:120])
    elif path.is_file():
        raise UserError(f"run_dir={run_dir} is a file. Name a new folder.")
    _require_unused(path, also_writes)
    path.mkdir(parents=True, exist_ok=True)
    try:
        with RunFolder(path).held() as run:
            _require_unused(path, also_writes)  # another process may have got here first
            yield run
    except BaseException:
        with suppress(OSError):
            if {child.name for child in path.iterdir()} <= {".lock"}:
                (path / ".lock").unlink(missing_ok=True)
                path.rmdir()
        raise


def _require_unused(path: Path, also_writes: Sequence[str]) -> None:
    taken = [name for name in _OUR_FILES if os.path.lexists(path / name)]
    taken += [found.name for pattern in also_writes for found in path.glob(pattern)]
    if (path / ".lock").exists() and (path / ".lock").stat().st_size:  # ours is empty, and locking may empty it
        taken.append(".lock")
    if taken:
        raise UserError(
            f"{path} holds another run, or files that this one would replace ({some(taken, 3)}). "
            "Choose a new run_dir, or carry that run on with resume=."
        )


def _numbered_folder(parent: Path, name: str) -> Path:
    for number in itertools.count(1):
        with suppress(FileExistsError):
            if parent.is_file():
                raise UserError(f"{parent} is a file, where runs would go. Set run_dir.")
            (path := parent / f"{name}_{number:02}").mkdir(parents=True)  # atomic, so two at once cannot collide
            break
    return path
