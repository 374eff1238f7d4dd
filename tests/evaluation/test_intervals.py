"""A quick part of scripts/benchmarks/intervals.py, which has many more settings and trials."""

import runpy

import numpy as np
import pytest
import torch
from helpers import ROOT

from imgcls.evaluation.intervals import interval, paired_interval
from imgcls.evaluation.metrics import metric_names
from imgcls.evaluation.scored import Scored
from imgcls.evaluation.top_classes import TopClasses
from imgcls.spec import DataSpec
from imgcls.tasks.kinds import task_for
from imgcls.tasks.targets import Tasks

BENCHMARK = runpy.run_path(str(ROOT / "scripts/benchmarks/intervals.py"))
Setting, draw, simulate = (BENCHMARK[name] for name in ("Setting", "draw", "simulate"))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the benchmark divides by the counts of absent classes
@pytest.mark.parametrize(
    ("size", "setting"),
    [
        (20, Setting("multiclass", 2, "weak", "uneven", False)),
        (20, Setting("multiclass", 10, "near-perfect", "even", False)),
        (40, Setting("multiclass", 4, "near-perfect", "uneven", True)),
        (40, Setting("multilabel", 4, "weak", "uneven", False)),
        (20, Setting("regression", 0, "any", "t4", False)),
        (400, Setting("regression", 0, "any", "t4", True)),
    ],
)
def test_every_interval_holds_the_truth(size, setting):
    held = {name: share for _, name, share, _ in simulate(setting, [size], trials=100, seed=0)}
    assert min(held.values()) >= 0.9, held


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_twenty_right_answers_prove_no_perfect_score(task):
    task, truth = task_for(DataSpec(task, tuple("012345"))), torch.arange(20) % 6
    predictions = torch.eye(6).double()[truth]
    perfect = Scored(Tasks(task.spec), [""] * 20, predictions, predictions.byte() if task.several_labels else truth)
    for metric in metric_names(task.spec):
        low, high = interval(metric, perfect)
        assert 0.5 < low < 0.9 < high == 1
        assert paired_interval(metric, perfect, perfect)[2] > 0.05


def test_intervals_are_narrow_with_enough_images():
    model = draw(Setting("multiclass", 4, "weak", "even", False), 400, np.random.default_rng(0))[1]
    for metric in ("balanced_accuracy", "macro_f1", "auroc"):
        assert np.ptp(interval(metric, model)) < 1.3 * np.ptp(interval("accuracy", model))


def test_the_likeliest_classes_give_the_same_intervals():
    model = draw(Setting("multiclass", 10, "weak", "even", False), 60, np.random.default_rng(0))[1]
    top = model._replace(predictions=TopClasses.of(model.predictions))
    for metric in ("top5_accuracy", "macro_f1"):
        assert interval(metric, top) == interval(metric, model)
    assert np.isnan(interval("auroc", top)).all()
