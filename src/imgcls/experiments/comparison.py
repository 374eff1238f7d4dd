"""Runs side by side: what differs, and whether a difference in score is more than noise."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..evaluation.intervals import paired_interval
from ..evaluation.metrics import gain, metric_names
from ..evaluation.scored import Scored, read_predictions, tasks_of
from ..runs.folder import SPLITS, RunFolder
from ..runs.groups import read_groups
from ..spec import about

_SEEDS = ("seed", "data.split_seed")


@dataclass
class Entry:
    """One of the runs that are compared."""

    name: str
    run: RunFolder
    settings: dict[str, Any]  # its config, with dotted keys

    def __post_init__(self) -> None:
        self.metrics = self.run.read_metrics()
        self.splits = [split for split in SPLITS if split in self.metrics]
        self.trained = self.run.folds() or [self.run]


def overview(entries: list[Entry], metric: str) -> list[dict[str, Any]]:
    """A row for each run: the keys that differ, its scores, its training time and its size."""
    rows = []
    for entry in entries:
        seconds = sum(row["epoch_seconds"] for run in entry.trained for row in run.read_history())
        size = sum(run.best.stat().st_size for run in entry.trained if run.best.exists())
        scores = {f"{split}_{metric}": entry.metrics[split].get(metric) for split in entry.splits}
        rows.append(
            {"run": entry.name, **{key: entry.settings.get(key, "") for key in _differing_keys(entries)}}
            | {name: "" if value is None else f"{value:.4f}" for name, value in scores.items()}
            | {"train_seconds": f"{seconds:.0f}", "checkpoint_mb": f"{size / 1e6:.1f}"}
        )
    return rows


def over_seeds(entries: list[Entry], metric: str) -> list[str]:
    repeats: dict[str, list[Entry]] = defaultdict(list)
    keys = [key for key in _differing_keys(entries) if key not in _SEEDS]
    for entry in entries:
        repeats[" ".join(f"{key}={entry.settings[key]}" for key in keys if key in entry.settings)].append(entry)
    lines = []
    for setting, group in repeats.items():
        for split in SPLITS:
            by_seed = {tuple(map(e.settings.get, _SEEDS)): e.metrics.get(split, {}).get(metric) for e in group}
            if len(values := [value for value in by_seed.values() if value is not None]) > 1:
                spread = f"{statistics.mean(values):.4f} ± {statistics.stdev(values):.4f}"
                lines.append(f"{setting or 'All runs'}: {split} {metric} {spread} (mean ± sd of {len(values)} seeds)")
    return lines


def differences(entries: list[Entry], metric: str) -> list[str]:
    """Each run against the first, on every set of images that both have scored. A named target has its own metric."""
    lines = []
    for name, view in entries[0].run.targets().items():
        views = [Entry(each.name, each.run.targets().get(name, each.run), each.settings) for each in entries]
        own_metric = tasks_of(view.read_metrics()).headline[0] if name else metric
        lines += [about(name, line) for line in _differences(views, own_metric)]
    return lines


def _differences(entries: list[Entry], metric: str) -> list[str]:
    first = entries[0]
    lines: list[str] = []
    if metric not in metric_names(tasks_of(first.metrics).spec):
        return [f"{metric} is the module's own metric, so it has no interval. For one, choose another with metric=."]
    baselines = {split: _sorted(read_predictions(first.run, split)) for split in first.splits}
    for entry in entries[1:]:
        pair, before = f"{entry.name} against {first.name}", len(lines)
        for split in entry.splits:
            scored = _sorted(read_predictions(entry.run, split))
            for its_split, baseline in baselines.items():
                same_epoch = split.endswith("_last_epoch") == its_split.endswith("_last_epoch")
                if same_epoch and _same_images(baseline, scored) and entry.metrics[split].get(metric) is not None:
                    groups = read_groups([first.run, entry.run], scored.ids)
                    lines.append(f"{pair}, {split}: {_verdict(metric, baseline, scored, groups)}")
        if len(lines) == before:
            lines.append(
                f"{pair}: they were scored on different images or labels, so the scores cannot be paired. "
                "Give both one data.split_seed, or `imgcls evaluate` both on the same data."
            )
    return lines


def _verdict(metric: str, baseline: Scored, scored: Scored, groups: np.ndarray | None) -> str:
    change, low, high = paired_interval(metric, baseline, scored, groups)
    counted = f"{len(scored.ids):,} images" + ("" if groups is None else f" in {groups.max() + 1:,} groups")
    if math.isnan(low):
        return f"{metric} {change:+.4f}. These {len(scored.ids):,} images are too few, or one group, for an interval."
    if low <= 0 <= high:
        verdict = "This is within noise."
    else:
        verdict = f"It is {'better' if gain(metric, change) > 0 else 'worse'}, by more than noise."
    return f"{metric} {change:+.4f} (95% interval {low:+.4f} to {high:+.4f}; {counted}). {verdict}"


def _sorted(scored: Scored) -> Scored:
    return scored.select(sorted(range(len(scored.ids)), key=scored.ids.__getitem__))


def _same_images(one: Scored, other: Scored) -> bool:
    return (one.ids, one.tasks.decode(one.targets)) == (other.ids, other.tasks.decode(other.targets))


def _differing_keys(entries: list[Entry]) -> list[str]:
    def differs(key: str) -> bool:
        # A key that comes with one choice of a group says no more than that choice, which is shown itself.
        group = key.partition(".")[0]
        choices = {repr(entry.settings.get(group)) for entry in entries if key in entry.settings}
        alike = [entry for entry in entries if repr(entry.settings.get(group)) in choices]
        return len({repr(entry.settings.get(key)) for entry in alike}) > 1

    return list(filter(differs, dict.fromkeys(key for entry in entries for key in entry.settings)))
