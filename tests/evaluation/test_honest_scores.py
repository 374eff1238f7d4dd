import re
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from helpers import class_folders, cli, forgetful, log_of, loose_images, metrics, picture, rows, save, train, write

from imgcls.evaluation.intervals import interval, paired_interval
from imgcls.evaluation.metrics import score_of_guessing
from imgcls.evaluation.scored import Scored
from imgcls.experiments.suspects import save_suspects
from imgcls.runs.folder import RunFolder
from imgcls.spec import DataSpec
from imgcls.tasks.kinds import task_for
from imgcls.tasks.targets import Tasks

FOLDER = ["data=folder", "data.root=photos"]
TABLE = ["data=csv", "data.table=t.csv", "data.images=images"]
TWO = task_for(DataSpec("multiclass", ("a", "b")))


def scored_where(right):
    predictions = torch.eye(2).double()[(~right).astype(int)]
    return Scored(Tasks(TWO.spec), [""] * len(right), predictions, torch.zeros(len(right), dtype=torch.long))


@pytest.mark.parametrize("count", [8, 30])
def test_intervals_of_accuracy_hold_the_truth_in_grouped_data(count):
    draws, held, paired = np.random.default_rng(0), [], []
    for _ in range(400):
        groups = np.repeat(range(count), draws.integers(5, 60, count))
        # Each group has an accuracy of its own. Their mean is 0.8 for either model.
        one, other = (scored_where(draws.random(len(groups)) < draws.beta(1, 0.25, count)[groups]) for _ in range(2))
        low, high = interval("accuracy", one, groups)
        held.append(low <= 0.8 <= high)
        _, low, high = paired_interval("accuracy", one, other, groups)
        paired.append(low <= 0 <= high)
    assert min(np.mean(held), np.mean(paired)) >= 0.9
    assert count < 30 or max(np.mean(held), np.mean(paired)) < 0.98  # with enough groups it is not needlessly wide


def test_resampled_intervals_hold_the_truth_in_grouped_data():
    draws, task, held = np.random.default_rng(0), task_for(DataSpec("regression", ())), []
    for _ in range(60):
        groups = np.repeat(range(12), draws.integers(5, 30, 12))
        errors = torch.tensor(draws.uniform(1, 3, 12)[groups] + draws.uniform(-0.5, 0.5, len(groups)))
        low, high = interval("mae", Scored(Tasks(task.spec), [""] * len(groups), errors[:, None], errors * 0), groups)
        held.append(low <= 2 <= high)
    assert np.mean(held) >= 0.9


def test_the_report_and_compare_count_groups():
    loose_images("images", [f"{number}.png" for number in range(80)])
    write("t.csv", "id,label,patient\n" + "".join(f"{n},{'ab'[n % 2]},p{n // 8}\n" for n in range(80)))
    keys = [*TABLE, "data.group_column=patient", "data.group_shots=false", "data.val_fraction=0.4"]
    run = train(*keys, report=True)

    def report():
        page = (run / "report.html").read_text("utf-8")
        return "32 images in 4 groups" in page, float(re.search(r"95% interval ([\d.]+)", page)[1])

    assert "32 images in 4 groups" in cli("compare", f"runs=[{run},{run}]")
    cli("evaluate", f"checkpoint={forgetful(run)}", *keys[:-1], "run_dir=all")
    assert "80 images in 10 groups" in cli("compare", "runs=[all,all]")
    counted, low = report()
    (run / "groups.csv").unlink()  # as in a run of format 1
    cli("report", f"run={run}")
    assert (counted, report()[0]) == (True, False)
    assert low < report()[1]


def write_random_labels():
    for number in range(120):
        save(picture(number), f"photos/{'ab'[number % 2]}/{number}.png")


def test_the_last_epochs_score_is_given_beside_the_one_that_leans_high(jobs_in_process):
    write_random_labels()
    keys = ["data.folds=2", "trainer.max_epochs=8", "optimizer.lr=0.05", "scheduler=none"]
    run = train(*FOLDER, *keys, command="crossval", report=True)
    last = [float(rows(run / f"fold_{fold}/history.csv")[-1]["val_accuracy"]) for fold in range(2)]
    assert metrics(run)["oof_last_epoch"]["accuracy"] == pytest.approx(np.mean(last))
    assert metrics(run)["oof_last_epoch"]["accuracy"] < metrics(run)["oof"]["accuracy"]
    assert "Report oof_last_epoch" in log_of(run)
    assert "Last-epoch out-of-fold accuracy" in (run / "report.html").read_text("utf-8")


def test_a_model_at_chance_is_told_so(trained):
    write_random_labels()
    said = log_of(train(*FOLDER, "optimizer.lr=0"))
    assert all(text in said for text in ("learned nothing", "gives 0.5000", "With optimizer.lr=0"))
    assert "data.balance" not in said
    assert "learned nothing" not in log_of(trained)
    torch.save(timm.create_model("test_convnext").state_dict(), "own.pth")
    head = ["model=timm", "model.name=test_convnext", "model.pretrained=own.pth", "data.image_size=32", "augment=none"]
    said = log_of(train(*FOLDER, *head, "model.head_only=true", "model.fit_head=true", "optimizer.lr=0"))
    assert ("learned nothing" in said, "With optimizer.lr=0" in said) == (True, False)  # a fitted head needs no steps


def test_balancing_is_advised_only_for_a_rare_class_that_is_not_yet_balanced():
    for number in range(100):
        save(picture(number), f"photos/{'rare' if number < 8 else 'common'}/{number}.png")
    keys = [*FOLDER, "data.normalize=none", "trainer.max_epochs=2", "optimizer.lr=0.01"]
    assert "Try data.balance=true" in log_of(train(*keys))
    assert "Try data.balance=true" not in log_of(train(*keys, "loss.class_weights=[1,1]"))


def test_a_label_with_no_image_in_the_split_is_left_out_and_named():
    loose_images("images", [f"{number}.png" for number in range(40)])
    lines = [f"{n},{1 - n % 2},{n % 2},{int(n < 2)},{'train' if n < 30 else 'val'}\n" for n in range(40)]
    write("t.csv", "id,red,green,rare,part\n" + "".join(lines))
    run = train(*TABLE, "data.split_column=part", "trainer.max_epochs=4", "optimizer.lr=0.01", report=True)
    assert metrics(run)["val"]["macro_f1"] == 1
    assert metrics(run)["val"]["per_class"]["rare"]["f1"] is None
    assert "count in no average: rare." in log_of(run)
    assert "count in no average: rare." in (run / "report.html").read_text("utf-8")


def test_a_class_that_is_predicted_but_absent_is_left_out_of_macro_f1():
    class_folders("photos/train", ("ant", "bee", "cow"))
    class_folders("photos/val", ("ant", "bee"), each=3, seed=1)
    save(picture(7, colour=2), "photos/val/ant/odd.png")
    assert metrics(train(*FOLDER, "trainer.max_epochs=6"))["val"]["macro_f1"] == pytest.approx((6 / 7 + 1) / 2)


def test_a_class_that_the_model_has_not_learned_is_not_suspect():
    rows_of = {"a": [0.9, 0.09, 0.01], "b": [0.09, 0.9, 0.01], "rare": [0.6, 0.395, 0.005], "wrong": [0.02, 0.97, 0.01]}
    kinds = ["a"] * 50 + ["b"] * 50 + ["rare"] * 5 + ["wrong"]
    predictions = torch.tensor([rows_of[kind] for kind in kinds], dtype=torch.float64)
    targets = torch.tensor([{"a": 0, "b": 1, "rare": 2, "wrong": 0}[kind] for kind in kinds])
    task = task_for(DataSpec("multiclass", ("a", "b", "rare")))
    ids = [f"{kind}{number}" for number, kind in enumerate(kinds)]
    save_suspects(RunFolder(Path()), Scored(Tasks(task.spec), ids, predictions, targets), [], {})
    assert rows("label_issues.csv")[0]["image_id"] == "wrong105"
    assert Path("exclude.txt").read_text().split() == ["wrong105"]


def test_the_score_of_guessing_is_that_of_the_best_constant_answer():
    task = task_for(DataSpec("multilabel", ("a", "b")))
    targets = torch.tensor([[1, 0], [0, 1], [0, 0]], dtype=torch.uint8)
    assert score_of_guessing(task, targets, "macro_f1") == pytest.approx(0.5)  # yes to all; no to all gives 0
