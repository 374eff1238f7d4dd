"""`data.targets`: several columns, one model."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    assert_same_run,
    class_folders,
    cli,
    finish,
    log_of,
    metrics,
    quick,
    refused,
    rows,
    start,
    train,
    weights,
    write,
)
from pets import assert_one_answer, rewrite
from pytorch_lightning import Trainer

from imgcls import ClassifierModule, CsvDataModule
from imgcls.models.losses import TargetsLoss
from imgcls.spec import DataSpec
from imgcls.tasks.targets import Tasks

pytestmark = pytest.mark.usefixtures("blank_plots")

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
    assert metrics("again")["val"]["mean_score"] == pytest.approx(val["mean_score"], abs=1e-4)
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
    assert metrics("alone")["val"]["mean_score"] == pytest.approx(metrics("ranks")["val"]["mean_score"], abs=1e-4)


def test_a_stock_trainer(pets):
    data = CsvDataModule("pets.csv", "pets", targets=["kind", "size"], input_columns=["site"], image_size=8)
    module = ClassifierModule.for_data(data, torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 3)), lr=0.01)
    trainer = Trainer(max_epochs=3, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(module, data)
    assert trainer.validate(module, data)[0]["val_kind_accuracy"] > 0.9
    assert trainer.predict(module, data)[0].shape[1] == 3


def test_an_empty_cell_teaches_nothing_and_the_losses_are_balanced():
    columns = {"many": DataSpec("multiclass", tuple("abcdefgh")), "number": DataSpec("regression", ())}
    task = Tasks(DataSpec("targets", (), targets=columns))
    targets = task.loss_targets(task.encode({"many": [("a",), ()], "number": [("1",), ("-1",)]}))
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
    assert first.targets["grade"] == ("severe",)
    assert (second.targets["size"], len(second.all_labels)) == (("99",), 3)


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
        ("data.targets=[kind,grade] data.drop_classes=[cow]", "Name one of grade:mild"),
        ("data.targets=[kind,grade] loss=bce", "Choose"),
        ("data.targets=[kind,grade] loss=targets loss.weights={age:2}", "and not age"),
    ],
)
def test_mistakes(pets, keys, message):
    assert message in refused(*pets, *keys.split())


BOTH = [*ALL, "data.input_columns=[site,noise]"]


def test_targets_and_columns_are_distilled_and_quantised(pets):
    teacher = train(*pets, *BOTH, *NET)
    class_folders("more", seed=3)
    distil = ["module=distil", f"module.teacher={teacher}", "module.unlabelled=more", "module.teacher_share=1"]
    student = train(*pets, *BOTH, *NET, *distil)
    assert metrics(student)["val"]["mean_score"] > 0.7
    assert "takes the columns noise, site" in refused(*pets, *ALL, *distil)
    output = cli("export", f"checkpoint={student}", "quantize=int8", "max_score_loss=0.1")
    assert f"mean_score {metrics(student)['val']['mean_score']:.4f} to" in output


def test_targets_and_columns_are_mixed_and_compiled(pets, monkeypatch):
    monkeypatch.setattr(
        torch, "compile", partial(torch.compile, backend="aot_eager")
    )  # traces as ever, with no compiler
    keys = [*pets, *BOTH, "mixing.mixup=0.2", "mixing.cutmix=1.0", "trainer.max_epochs=4", "optimizer.lr=0.02"]
    compiled, plain = train(*keys, "compile=true"), train(*keys)
    torch.testing.assert_close(weights(compiled), weights(plain), rtol=0, atol=1e-4)
    assert metrics(plain)["val"]["kind_accuracy"] > 0.9
    assert len(np.load(compiled / "checkpoints/known_images.npz")["val"]) == metrics(plain)["val"]["count"]


def test_class_weights_for_all_targets_or_some(pets):
    balanced = weights(train(*pets, *ALL, "loss.class_weights=balanced"))
    assert [name for name in balanced if name.startswith("loss.")] == [
        "loss.losses.0.pos_weight",
        "loss.losses.1.weight",
        "loss.losses.3.pos_weight",
    ]
    some, plain = weights(train(*pets, *ALL, "loss.class_weights={grade:[1,2,9]}")), weights(train(*pets, *ALL))
    assert some.pop("loss.losses.1.weight").tolist() == [1, 2, 9]
    assert some.keys() == plain.keys()
    assert not all(torch.equal(some[name], plain[name]) for name in some)
    assert "targets that have classes" in refused(*pets, *ALL, "loss.class_weights={size:balanced}")


def test_classes_are_merged_dropped_and_added_to(pets):
    rewrite("pets.csv", lambda number, _: {"grade": "cat"} if number % 10 == 0 else {})
    header, *lines = Path("pets.csv").read_text("utf-8").splitlines()
    write("extra.csv", "\n".join([header, *lines[100:]]))
    write("pets.csv", "\n".join([header, *lines[:100]]))
    keys = [*pets, "data.targets=[kind,grade]", "data.extra=extra.csv", "data.merge_classes={mild:none}"]
    assert "'cat' is a class of several targets" in refused(*keys, "data.drop_classes=[cat]")
    run = train(*keys, "data.drop_classes=[grade:cat]")
    assert [own["classes"] for own in metrics(run)["targets"].values()] == [["cat", "dog"], ["none", "severe"]]
    assert len(rows(run / "split.csv")) == 120  # an image that loses its grade still has its kind
    cli("evaluate", f"checkpoint={run}", *pets, "run_dir=again")  # the checkpoint knows these edits
    assert metrics("again")["test"]["mean_score"] == metrics(run)["val"]["mean_score"]
