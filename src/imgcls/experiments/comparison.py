"""Runs side by side: what differs, and whether a difference in score is more than noise."""

import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ..evaluation.intervals import paired_interval
from ..evaluation.metrics import gain, metric_names
from ..evaluation.scored import Scored, read_predictions, tasks_of
from ..runs.folder import SPLITS, RunFolder
from ..runs.groups import read_groups
from ..spec import about

_SEEDS = ("seed", "data.split_seed")
_Pair = tuple[Scored, Scored, np.ndarray | None]  # a baseline, another run on the same images, and their groups


@dataclass
class Entry:
    """One of the runs that are compared."""

    name: str
    run: RunFolder
    settings: dict[str, Any]  # its config, with dotted keys

    def __post_init__(self) -> None:
        self.metrics = self.run.read_metrics()
        self.splits = [split for split in SPLITS if split in self.metrics]
        self.seeds = tuple(map(self.settings.get, _SEEDS))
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
    lines = []
    for setting, group in _by_setting(entries):
        for split in SPLITS:
            values = [value for each in group if (value := each.metrics.get(split, {}).get(metric)) is not None]
            if len(values) > 1:
                spread = f"{statistics.mean(values):.4f} ± {statistics.stdev(values):.4f}"
                lines.append(f"{setting}: {split} {metric} {spread} (mean ± sd of {len(values)} seeds)")
    return lines


def differences(entries: list[Entry], metric: str) -> list[str]:
    """Each setting against the first, on every set of images that both have scored. A named target has its own metric."""
    lines = []
    for name, view in entries[0].run.targets().items():
        views = [Entry(each.name, each.run.targets().get(name, each.run), each.settings) for each in entries]
        own_metric = tasks_of(view.read_metrics()).headline[0] if name else metric
        lines += [about(name, line) for line in _differences(views, own_metric)]
    return lines


def _by_setting(entries: list[Entry]) -> list[tuple[str, list[Entry]]]:
    """The runs that differ only in their seeds, under a name. A repeat of a seed stands alone: its code may differ."""
    keys = [key for key in _differing_keys(entries) if key not in _SEEDS]
    groups: dict[tuple[str, int], list[Entry]] = defaultdict(list)
    repeats: Counter[object] = Counter()
    for entry in entries:
        setting = " ".join(f"{key}={entry.settings[key]}" for key in keys if key in entry.settings)
        groups[setting, repeats[setting, entry.seeds]].append(entry)
        repeats[setting, entry.seeds] += 1
    return [
        ((setting or "All runs") if len(group) > 1 and not repeat else group[0].name, group)
        for (setting, repeat), group in groups.items()
    ]


def _differences(entries: list[Entry], metric: str) -> list[str]:
    if metric not in metric_names(tasks_of(entries[0].metrics).spec):
        return [f"{metric} is the module's own metric, so it has no interval. For one, choose another with metric=."]
    (first_name, first), *others = _by_setting(entries)
    if not others:
        return ["These runs differ only in their seeds, so whatever sets them apart is noise."]
    baselines = [(each, split, _sorted(read_predictions(each.run, split))) for each in first for split in each.splits]
    lines: list[str] = []
    for name, group in others:
        before = len(lines)
        for split in SPLITS:
            if pairs := _pairs(baselines, group, split, metric):
                lines.append(f"{name} against {first_name}, {split}: {_verdict(metric, pairs)}")
        if len(lines) == before:
            lines.append(
                f"{name} against {first_name}: they were scored on different images or labels, so the scores cannot "
                "be paired. Give both one data.split_seed, or `imgcls evaluate` both on the same data."
            )
    return lines


def _pairs(baselines: list[tuple[Entry, str, Scored]], group: list[Entry], split: str, metric: str) -> list[_Pair]:
    """Each run with a baseline on the same images: that of its own seed, or else one that has not had its turn."""
    pairs, turns = [], Counter[str]()
    for entry in (each for each in group if each.metrics.get(split, {}).get(metric) is not None):
        scored = _sorted(read_predictions(entry.run, split))
        fitting = [
            (first, baseline)
            for first, its_split, baseline in baselines
            if split.endswith("_last_epoch") == its_split.endswith("_last_epoch") and _same_images(baseline, scored)
        ]
        if fitting:
            first, baseline = min(fitting, key=lambda each: (each[0].seeds != entry.seeds, turns[each[0].name]))
            turns[first.name] += 1
            pairs.append((baseline, scored, read_groups([first.run, entry.run], scored.ids)))
    return pairs


def _verdict(metric: str, pairs: list[_Pair]) -> str:
    """The interval has the luck of the images, and with several pairs also that of the seeds."""
    changes, lows, highs = np.array([paired_interval(metric, *pair) for pair in pairs]).T
    change, (_, scored, groups) = changes.mean(), pairs[0]
    if np.isnan(lows).any():
        return f"{metric} {change:+.4f}. These {len(scored.ids):,} images are too few, or one group, for an interval."
    counted = f"{len(scored.ids):,} images" + ("" if groups is None else f" in {groups.max() + 1:,} groups")
    low, high = lows.mean(), highs.mean()
    if (seeds := len(pairs)) > 1:
        by_seeds = stdtrit(seeds - 1, 0.975) * changes.std(ddof=1) / math.sqrt(seeds)
        low, high = change - math.hypot(change - low, by_seeds), change + math.hypot(high - change, by_seeds)
        counted += f", {seeds} seeds"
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
