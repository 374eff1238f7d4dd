"""`data.task=ordinal`."""

from pathlib import Path

import pytest
import torch
from helpers import cli, column, log_of, metrics, refused, train
from pets import assert_one_answer, rewrite

from imgcls.models.losses import OrdinalLoss
from imgcls.spec import DataSpec
from imgcls.tasks.kinds import task_for


def test_numbered_grades_go_all_the_way(pets, vit):
    rewrite("pets.csv", lambda number, row: {"step": "1.0"} if row["step"] == "1" and number % 2 else {})
    run = train(*pets, "data.label_column=step", "data.task=ordinal", *vit, report=True)
    scores = metrics(run)
    assert (scores["classes"], scores["metric"]) == (["0.5", "1", "10"], "quadratic_kappa")
    assert scores["val"]["quadratic_kappa"] > 0.9
    assert "report failed" not in log_of(run)
    assert_one_answer(run, sorted(Path("pets").iterdir())[:8])
    cli("evaluate", f"checkpoint={run}", "run_dir=again")
    assert column("again/predictions/val.csv", "label") == column(run / "predictions/val.csv", "label")


def test_named_grades_need_their_order(pets):
    keys = [*pets, "data.label_column=grade", "data.task=ordinal"]
    assert "data.class_order" in refused(*keys)
    assert metrics(train(*keys, "data.class_order=[none,mild,severe]"))["classes"] == ["none", "mild", "severe"]


def test_no_scored_label_moves_the_cut_points(pets):
    rewrite("pets.csv", lambda number, _: {"split": "val" if number < 40 else "train"})
    keys = [*pets, "data.label_column=step", "data.task=ordinal"]
    before = metrics(train(*keys))["cut_points"]
    rewrite("pets.csv", lambda number, _: {"step": "10"} if number < 40 else {})
    assert metrics(train(*keys))["cut_points"] == before
    rewrite("pets.csv", lambda number, _: {"step": "10"} if number < 100 else {})
    assert metrics(train(*keys))["cut_points"] != before


def test_a_far_grade_costs_more_than_a_near_one():
    truth = torch.eye(4)[:1]
    losses = [OrdinalLoss()(5 * torch.eye(4)[at : at + 1], truth).item() for at in range(4)]
    assert losses == sorted(set(losses))


@pytest.mark.parametrize("mean", [0, 9.5, 19])
def test_a_certain_grade_is_the_answer_and_doubt_lands_between(mean):
    task = task_for(DataSpec("ordinal", tuple(map(str, range(20))), mean))
    assert task.decide(torch.eye(20)).tolist() == list(range(20))
    assert task.decide((torch.eye(20)[2:3] + torch.eye(20)[6:7]) / 2).tolist() == [4]
