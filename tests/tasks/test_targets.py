"""`data.targets`: several columns, one model."""

from pathlib import Path

import pytest
import torch
from helpers import assert_same_run, cli, finish, log_of, metrics, quick, refused, rows, start, train, write
from pets import assert_one_answer, rewrite
from pytorch_lightning import Trainer

from imgcls import ClassifierModule, CsvDataModule
from imgcls.models.losses import TargetsLoss
from imgcls.spec import DataSpec
from imgcls.tasks.choice import task_for

ALL = [
    "data.targets={kind:binary,grade:ordinal,size:auto,tags:multilabel}",
    "data.class_order={grade:[none,mild,severe]}",
]
NET = ["model=small_cnn", "model.widths=[8,8]", "trainer.max_epochs=8", "optimizer.lr=0.01"]


def test_every_kind_of_target_goes_all_the_way(pets):
    rewrite("pets.csv", lambda number, _: {"grade": ""} if number % 4 == 0 else {"size": ""} if number % 4 == 1 else {})
    run = train(*pets, *ALL, *NET, report=True)
    val = metrics(run)["val"]
    assert val["targets"]["kind"]["accuracy"] == val["kind_accuracy"] == 1
    assert val["targets"]["grade"]["quadratic_kappa"] > 0.9
    assert val["targets"]["size"]["mae"] < 1.5
    assert val["targets"]["tags"]["macro_f1"] > 0.8
    assert val["targets"]["grade"]["count"] < val["targets"]["kind"]["count"] == val["count"]
    assert "best by mean_score" in log_of(run)
    assert "report failed" not in log_of(run)
    assert "Prediction against truth" in (run / "report_target_3.html").read_text("utf-8")

    answers = assert_one_answer(run, sorted(Path("pets").iterdir())[:6])
    assert list(answers[0])[:5] == ["image_id", "kind", "kind_confidence", "kind_p_cat", "kind_p_dog"]
    cli("predict", f"checkpoint={run}", "input=pets")
    assert list(rows("predictions.csv")[0]) == ["image_id", "kind", "grade", "size", "tags"]
    write("sample.csv", "size,id,grade,kind_dog\n0,3,none,0.5\n0,1,none,0.5\n")
    cli("predict", f"checkpoint={run}", "input=pets", "like=sample.csv", "output=submission.csv")
    assert [(row["id"], row["grade"]) for row in rows("submission.csv")] == [
        (row["id"], row["grade"] or "mild") for row in (rows("pets.csv")[3], rows("pets.csv")[1])
    ]
    cli("evaluate", f"checkpoint={run}", "run_dir=again")
    assert metrics("again")["test"]["mean_score"] == pytest.approx(val["mean_score"], abs=1e-4)
    cli("evaluate", f"checkpoint={run}", *pets)  # the checkpoint knows the columns, their tasks and the grades' order
    cli("export", f"checkpoint={run}", "output=model.pt")
    cli("check", *pets, *ALL, "run_dir=checked")
    assert "grade: " in cli("compare", f"runs=[{run},{train(*pets, *ALL)}]")


def test_folds_with_the_head_first_and_frozen_layers(pets, vit, jobs_in_process):
    run = train(*pets, *ALL, *vit, "data.folds=2", command="crossval", report=True)
    assert metrics(run)["oof"]["targets"]["kind"]["accuracy"] > 0.95
    assert "run once" in log_of(run / "fold_0")
    assert "report failed" not in log_of(run)
    assert {row["target"] for row in rows(run / "label_issues.csv")} <= {"kind", "grade", "size", "tags"}
    assert_one_answer(run, sorted(Path("pets").iterdir())[:2])


def test_it_resumes_exactly_and_trains_on_two_ranks(pets):
    keys = [*pets, *ALL, "data.input_columns=[site,noise]", "scheduler=none"]
    cli("train", f"resume={(resumed := train(*keys))}", "trainer.max_epochs=2")
    assert_same_run(resumed, train(*keys, "trainer.max_epochs=2"))
    finish(start("train", *quick(*keys, "trainer=ddp_cpu"), "run_dir=ranks"))
    cli("evaluate", "checkpoint=ranks", "run_dir=alone")
    assert metrics("alone")["test"]["mean_score"] == pytest.approx(metrics("ranks")["val"]["mean_score"], abs=1e-4)


def test_a_stock_trainer(pets):
    data = CsvDataModule("pets.csv", "pets", targets=["kind", "size"], input_columns=["site"], image_size=8)
    module = ClassifierModule.for_data(data, torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 3)), lr=0.01)
    trainer = Trainer(max_epochs=3, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(module, data)
    assert trainer.validate(module, data)[0]["val_kind_accuracy"] > 0.9
    assert trainer.predict(module, data)[0].shape[1] == 3


def test_an_empty_cell_teaches_nothing_and_the_losses_are_balanced():
    columns = {"many": DataSpec("multiclass", tuple("abcdefgh")), "number": DataSpec("regression", ())}
    task = task_for(DataSpec("targets", (), targets=columns))
    targets = task.loss_targets(task.encode([("many: a", "number: 1"), ("number: -1",)]))
    logits = torch.zeros(2, 9, requires_grad=True)
    loss = TargetsLoss(task)(logits, targets)
    loss.backward()
    assert loss.item() == pytest.approx(1)
    assert [bool(row[:8].any()) for row in logits.grad] == [True, False]
    (only_number,) = torch.autograd.grad(TargetsLoss(task, {"many": 0})(logits, targets), logits)
    assert not only_number[:, :8].any()


def test_corrections_name_their_target(pets):
    write("fix.csv", "image_id,label,target\n0,severe,grade\n1,99,size\n")
    data = CsvDataModule("pets.csv", "pets", targets=["kind", "grade", "size"], corrections="fix.csv")
    first, second = data.make_listing().samples[:2]
    assert "grade: severe" in first.labels
    assert ("size: 99" in second.labels, len(second.labels)) == (True, 3)


def test_any_targets_metric_can_pick_the_epoch(pets):
    keys = ["metric=size_mae", "loss=targets", "loss.weights={size:3}", "loss.losses={size:mse,kind:focal}"]
    assert metrics(train(*pets, *ALL, *keys))["metric_mode"] == "min"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("data.targets=[kind,sise]", "size"),
        ("data.targets={kind:colour}", "colour is no task"),
        ("data.targets=[kind,grade] data.label_column=kind", "Remove data.label_column"),
        ("data.targets={grade:ordinal}", "needs the order of its grades"),
        ("data.targets={grade:binary}", "grade is binary"),
        ("data.targets=[kind,grade] data.class_order=[cat,dog]", "maps some of those columns"),
        ("data.targets=[kind,grade] data.drop_classes=[cat]", "does not work with data.targets"),
        ("data.targets=[kind,grade] loss=bce", "Choose"),
        ("data.targets=[kind,grade] loss=targets loss.weights={age:2}", "and not age"),
    ],
)
def test_mistakes(pets, keys, message):
    assert message in refused(*pets, *keys.split())
