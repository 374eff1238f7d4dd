"""`imgcls auto`, with small candidates that need no download."""

import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import cli, column, finish, log_of, metrics, rows, start, train, wait_for
from pets import assert_one_answer, write_pets

from imgcls.config.compose import compose_jobs
from imgcls.evaluation.blending import blend, choose_weights, cross_fitted_blend
from imgcls.evaluation.scored import Scored
from imgcls.experiments.auto.deadline import DEADLINE
from imgcls.experiments.auto.planner import Candidate, Measured, Planner
from imgcls.experiments.auto.speed import Counts, Speed
from imgcls.spec import DataSpec
from imgcls.tasks.kinds import task_for
from imgcls.tasks.targets import Tasks


def tiny(epochs=2, **more):
    """The keys of a search among two small nets and any more."""
    recipes = {"conv": "'model=small_cnn','model.widths=[8]'", "linear": "'model=net_lin'"} | more
    own = [f"{name}:{{recipe:[{recipe}],sides:[32],epochs:[{epochs},{epochs}]}}" for name, recipe in recipes.items()]
    shipped = [f"candidates.{name}=null" for name in compose_jobs("auto", [])[0].candidates]
    added = [f"+candidates.{each.replace(':', '=', 1)}" for each in own]
    return [*shipped, *added, "trainer=cpu", "trainer.precision=32-true", "logger=none", "run_dir=run"]


def test_the_folder_is_a_model_everywhere(data, photos, jobs_in_process):
    gone = "'model=resnet18','model.pretrained=gone.pth'"
    broken = "'model=net_lin','optimizer.lr=1e38'"
    output = cli("auto", *data, *tiny(gone=gone, broken=broken), "cross_validate=false")
    assert "The candidate gone is left out" in output
    board = {row["candidate"].partition("_")[0]: row for row in rows("run/leaderboard.csv")}
    assert {name: row["outcome"] for name, row in board.items()} == {
        "conv": "finished",
        "linear": "finished",
        "broken": "failed",
    }
    assert sum(float(row["weight"]) for row in board.values()) == pytest.approx(1, abs=0.01)
    assert metrics("run")["test"]["accuracy"] > 0.9
    assert not list(Path("run").glob("*/predictions/test.csv"))  # only the blend saw the test split
    assert "Score against time" in Path("run/report.html").read_text("utf-8")

    cli("evaluate", "checkpoint=run", "run_dir=again")
    assert column("again/predictions/test.csv", "label") == column("run/predictions/test.csv", "label")
    assert_one_answer("run", sorted(photos.glob("test/*/0.png")))
    cli("train", "experiment=best", "--config-dir", "run", "run_dir=by_hand")
    assert "2 epochs" in log_of("by_hand")
    cli("auto", "resume=run", "max_models=1")
    assert len(json.loads(Path("run/blend.json").read_bytes())) == 1


@pytest.mark.parametrize(
    "keys",
    [
        "data.label_column=tags data.task=multilabel cross_validate=false",
        "data.label_column=size cross_validate=false",
        "data.label_column=step data.task=ordinal cross_validate=false",
        "data.targets=[kind,size] data.input_columns=site data.folds=2",
    ],
)
def test_every_task(keys, jobs_in_process):
    cli("auto", *write_pets(count=60), *tiny(), *keys.split())
    scores = metrics("run")
    assert scores["val"][scores["metric"]] > 0
    assert scores["val"]["count"] == (60 if "folds" in keys else 12)  # with time to spare, it cross-validates
    cli("predict", "checkpoint=run", "input=pets.csv", "images=pets")
    assert len(rows("predictions.csv")) == 60


def test_ctrl_c_keeps_the_best_so_far_and_a_kill_loses_no_checkpoint(data, photos):
    words = tiny(slow="'model=small_cnn','data.batch_size=2'")
    words = [word.replace("[2,2]", "[25,25]") if "slow" in word else word for word in words]
    process = start("auto", *data, *words, "cross_validate=false", start_new_session=True)
    slow = Path("run/slow_32x32_e25")
    wait_for((slow / "checkpoints/last.ckpt").exists, process)
    os.killpg(process.pid, signal.SIGINT)
    assert "The best model so far is kept" in finish(process, 130)
    cli("predict", "checkpoint=run", f"input={photos}/test")

    done = len(rows(slow / "history.csv"))
    process = start("auto", "resume=run", start_new_session=True)
    wait_for(lambda: len(rows(slow / "history.csv")) > done + 1, process)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    before = rows(slow / "history.csv")[:-1]
    finish(start("auto", "resume=run", "time_limit=20m"))
    assert rows(slow / "history.csv")[: len(before)] == before  # with their times, so none was run again
    assert {row["outcome"] for row in rows("run/leaderboard.csv")} == {"finished"}


def test_a_candidate_stops_training_at_its_deadline(data, monkeypatch):
    monkeypatch.setenv(DEADLINE, str(time.time()))
    run = train(
        *data, "trainer.max_epochs=50", "+callbacks.deadline._target_=imgcls.experiments.auto.deadline.Deadline"
    )
    assert (len(rows(run / "history.csv")), "val" in metrics(run)) == (1, True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["time_limit=5s"], "The least that would do is time_limit=45s"),
        (["time_limit=soon"], "such as 90s"),
        (["model=resnet18"], "auto chooses the models"),
        (["data.val_fraction=0"], "validation split"),
        (["+candidates.mine={sides:[32]}"], "needs a recipe"),
        (["time_limit=50s", "trainer.max_epochs=20000"], "The least that would do is time_limit="),
    ],
)
def test_mistakes(data, keys, message):
    assert message in cli("auto", *data, *tiny(), *keys, status=2)
    assert not Path("run").exists()


def test_the_shipped_candidates_compose():
    for keys in compose_jobs("auto", [])[0].candidates.values():
        assert compose_jobs("train", Candidate(**keys).recipe)[0].model.pretrained


def test_the_plan_fits_the_time_and_tunes_the_better_family_first():
    def attempts(seconds):
        head, tuned = (
            {"recipe": [], "sides": [1], "epochs": (1, 1), "share": 0.1},
            {"recipe": [], "sides": [1], "epochs": (2, 9)},
        )
        candidates = {"a": Candidate(**head), "b": Candidate(**head)}
        candidates |= {"tune_a": Candidate(**tuned, after="a"), "tune_b": Candidate(**tuned, after="b")}
        measured = Measured(Speed(0, 1e-7, 1e-6, 0, True), [(100, 100), (200, 200)])
        planner = Planner(candidates, lambda *_: measured, Counts(1000, 200, 0), done := [])
        while attempt := planner.next_attempt(lambda: seconds - sum(each.seconds for each in done), seconds):
            attempt.outcome, attempt.seconds, attempt.loss = (
                "finished",
                attempt.planned_seconds,
                float("b" not in attempt.candidate),
            )
            done.append(attempt)
        assert sum(each.seconds for each in done) <= seconds
        return [each.name for each in done]

    assert attempts(8) == []
    assert attempts(24) == ["a_100x100_e1"]
    assert [name.partition("_1")[0].partition("_2")[0] for name in attempts(400)][:3] == ["a", "b", "tune_b"]
    assert attempts(4000)[2:] == ["tune_b_200x200_e9", "tune_a_200x200_e9"]


def test_on_random_labels_the_reported_score_is_chance_where_the_chosen_one_is_not():
    task, fair, flattered = task_for(DataSpec("multiclass", ("a", "b"))), [], []
    for seed in range(120):
        torch.manual_seed(seed)
        truth = torch.randint(2, (60,))
        models = [
            Scored(Tasks(task.spec), [""] * 60, task.rounded(torch.randn(60, 2).softmax(dim=1)), truth)
            for _ in range(8)
        ]
        for scores, scored in (
            (fair, cross_fitted_blend(models, None)),
            (flattered, blend(models, choose_weights(models))),
        ):
            scores.append((task.decide(scored.predictions) == truth).double().mean())
    assert abs(np.mean(fair) - 0.5) < 0.03
    assert np.mean(flattered) > 0.55


def test_weights_auto_and_an_ensemble_of_two_sizes_as_one_file(data, photos, trained):
    poor = train(*data, "optimizer.lr=0", "data.image_size=12")
    assert "weights=[0,1]" in cli("predict", f"checkpoint=[{poor},{trained}]", "weights=auto", f"input={photos}")
    onnxruntime = pytest.importorskip("onnxruntime")
    cli("export", f"checkpoint=[{poor},{trained}]")
    assert onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map["image_size"] == "[16, 16]"
    other = train("data=folder", f"data.root={photos}/train")
    assert "the same images" in cli(
        "predict", f"checkpoint=[{other},{trained}]", "weights=auto", f"input={photos}", status=2
    )


def test_a_grid_of_cross_validations(data, jobs_in_process):
    run = train("-m", *data, "model=net_lin,small_cnn", "data.folds=2", command="crossval")
    assert [metrics(run / row["run"])["oof"]["count"] for row in rows(run / "results.csv")] == [42, 42]
    assert "oof_accuracy" in log_of(run)
    assert "imgcls crossval" in (run / "README.md").read_text("utf-8")


def test_tune_scales_each_models_own_rate(data, jobs_in_process):
    run = train(*data, "model.adamw_lr=1e-6", "trials=3", command="tune")
    rates = [float(rows(trial / "history.csv")[0]["lr"]) for trial in run.glob("trial_*")]
    assert len(set(rates)) == 3
    assert max(rates) <= 5e-6
