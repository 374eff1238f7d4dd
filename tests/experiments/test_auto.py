"""`imgcls auto`, with small candidates that need no download."""

import os
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from candidates import CONV, HEAD, LINEAR, tiny
from helpers import class_folders, cli, column, finish, log_of, metrics, picture, rows, save, start, train, wait_for
from pets import assert_one_answer, write_pets

from imgcls.commands.queueing import auto_jobs
from imgcls.config.compose import compose_jobs
from imgcls.errors import UserError
from imgcls.evaluation.blending import blend, choose_members, choose_weights, cross_fitted_blend
from imgcls.evaluation.scored import Scored
from imgcls.experiments.auto import contest, frozen_pass
from imgcls.experiments.auto.deadline import DEADLINE
from imgcls.experiments.auto.planner import Candidate, Measured, Planner
from imgcls.experiments.auto.speed import Counts, HeadSpeed, Speed
from imgcls.spec import DataSpec
from imgcls.tasks.targets import Tasks

pytestmark = pytest.mark.usefixtures("blank_plots")


def board(run="run"):
    return {row["candidate"].partition("_")[0]: row for row in rows(f"{run}/leaderboard.csv")}


def assert_scored_as_evaluate_does(run="run"):
    cli("evaluate", f"checkpoint={run}", "run_dir=again")
    ours, again = (column(f"{folder}/predictions/test.csv", "confidence") for folder in (run, "again"))
    assert {name: float(cell) for name, cell in ours.items()} == pytest.approx(
        {name: float(cell) for name, cell in again.items()}, abs=1e-4
    )


def test_the_folder_is_a_model_everywhere(data, photos, jobs_in_process):
    gone, broken = "'model=resnet18','model.pretrained=gone.pth'", f"{LINEAR},'optimizer.lr=1e38'"
    words = tiny(head=HEAD, loser=f"{LINEAR},'optimizer.lr=0'", gone=gone, broken=broken)
    words = [word for word in words if word != "logger=none"]
    output = cli("auto", *data, *words, "cross_validate=false", "~logger", "data.image_size=auto")
    assert "The candidate gone is left out" in output
    assert {name: (row["outcome"], row["weight"], row["images"]) for name, row in board().items()} == {
        "head": ("finished", "1.000", "42"),
        "loser": ("finished", "0.000", "9"),
        "broken": ("failed", "0.000", ""),
    }
    assert metrics("run")["test"]["accuracy"] > 0.9
    assert metrics("run")["val"]["count"] == 9  # the split is the user's own
    assert not list(Path("run").glob("*/predictions/test.csv"))  # only the blend is scored on the test split
    assert not list(Path("run").glob("loser*/checkpoints/*"))
    assert "head_32x32 won." in Path("run/report.html").read_text("utf-8")

    assert_scored_as_evaluate_does()
    assert "learned from all" in cli("evaluate", "checkpoint=run", "data=folder", f"data.root={photos}/val", status=2)
    assert_one_answer("run", sorted(photos.glob("test/*/0.png")))
    cli("predict", "checkpoint=run", f"input={photos}/test", "unknown=true")
    cli("report", "run=run/head_32x32")
    assert "picked epoch" not in Path("run/head_32x32/report.html").read_text("utf-8")
    cli("train", "experiment=best", "--config-dir", "run", "run_dir=by_hand")
    assert "global_pool: layers" in Path("by_hand/config.yaml").read_text("utf-8")


@pytest.mark.parametrize("cross_validate", ["false", "auto"])
def test_a_tuned_member_is_refitted(data, photos, jobs_in_process, cross_validate):
    cli("auto", *data, *tiny(conv=CONV), f"cross_validate={cross_validate}", "data.folds=2", "~report")
    assert board()["conv"]["images"] == {"false": "9", "auto": "42"}[cross_validate]
    assert [file.name for file in Path("run").rglob("*.ckpt")] == ["best.ckpt"]
    assert_scored_as_evaluate_does()
    assert "learned from all" in cli("evaluate", "checkpoint=run", "data=folder", f"data.root={photos}/val", status=2)
    cli("predict", "checkpoint=run", f"input={photos}/test", "unknown=true")


@pytest.mark.parametrize(
    "keys",
    [
        "data.label_column=kind data.balance=true",
        "data.label_column=tags data.task=multilabel",
        "data.label_column=size",
        "data.label_column=step data.task=ordinal",
        "data.targets=[kind,size] data.input_columns=site",
    ],
)
def test_a_head_serves_every_task(keys):
    cli("auto", *write_pets(count=60), *tiny(head=HEAD), *keys.split(), "data.group_shots=false", "~report")
    scores = metrics("run")
    assert scores["val"]["count"] == 60
    assert scores["val"]["mae"] < 2 if scores["metric"] == "mae" else scores["val"][scores["metric"]] > 0.5
    assert ("columns_alone" in scores["val"]) == ("input_columns" in keys)
    cli("predict", "checkpoint=run", "input=pets.csv", "images=pets")
    assert len(rows("predictions.csv")) == 60


@pytest.mark.parametrize("refit", ["true", "false"])
def test_labels_that_cannot_be_learned_score_chance(refit):
    for number in range(360):
        save(picture(number), Path("noise", "test" if number >= 240 else "train", "ab"[number % 2], f"{number}.png"))
    cli("auto", "data=folder", "data.root=noise", *tiny(head=HEAD, head2=CONV), f"refit={refit}", "~report")
    for split, count in {"val": 240, "test": 120}.items():
        assert metrics("run")[split]["count"] == count
        assert metrics("run")[split]["accuracy"] < 0.5 + 1.55 / count**0.5  # 3.1 standard errors
    assert max(map(float, column("run/predictions/test.csv", "confidence").values())) < 0.8
    cli(
        "evaluate",
        "checkpoint=run",
        "data=folder",
        "data.root=noise/train",
        "run_dir=seen",
        status=2 * (refit == "true"),
    )


def test_when_the_machine_slows_down_the_head_learns_from_fewer_images(monkeypatch):
    class_folders("many", each=200)
    lost, run = [], frozen_pass.FrozenPass.features

    def slowly(self, samples, precision, dtype=torch.float32, has_time=lambda _: True, title=""):
        def after_a_wait(done):
            lost.append(20 if title and has_time(done) else 0)
            return has_time(done)

        return run(self, samples, precision, dtype, after_a_wait, title)

    monkeypatch.setattr(frozen_pass.FrozenPass, "features", slowly)
    monkeypatch.setattr(contest, "time", SimpleNamespace(time=lambda: time.time() + sum(lost)))
    output = cli("auto", "data=folder", "data.root=many", *tiny(head=HEAD), "time_limit=800", "~report")
    assert sum(lost) <= 800
    assert 200 <= metrics("run")["val"]["count"] < 400
    assert "% of the images" in output


def test_a_resume_tries_failures_again_follows_the_data_and_outlives_a_deleted_loser(
    photos, jobs_in_process, monkeypatch
):
    shutil.copytree(photos, "here")
    words = ["data=folder", "data.root=here", *tiny(conv=CONV, loser=f"{LINEAR},'optimizer.lr=0'"), "refit=false"]
    with monkeypatch.context() as patched:
        patched.setattr("imgcls.commands.train.validate_and_test", lambda *_: os.write(-1, b""))
        assert "A resume tries them again" in cli("auto", *words, "cross_validate=false", "~report", status=1)
    Path("here").rename("there")
    cli("auto", "resume=run", "data.root=there")
    assert {row["outcome"] for row in board().values()} == {"finished"}
    before = metrics("run")["test"]
    shutil.rmtree("run/loser_32x32")
    cli("auto", "resume=run", "max_models=1")
    assert (board()["loser"]["outcome"], metrics("run")["test"]) == ("deleted", before)
    assert_scored_as_evaluate_does()


def test_ctrl_c_keeps_the_best_so_far_and_a_kill_loses_no_checkpoint(data, photos):
    words = tiny(25, head=HEAD, slow="'model=small_cnn','data.batch_size=2'")
    process = start("auto", *data, *words, "cross_validate=false", "refit=false", start_new_session=True)
    slow = Path("run/slow_32x32")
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
    assert {row["outcome"] for row in board().values()} == {"finished"}


def test_a_candidate_that_is_cut_off_is_listed_with_the_epochs_that_it_had(data, jobs_in_process, monkeypatch):
    monkeypatch.setattr("imgcls.experiments.auto.deadline.time", SimpleNamespace(time=lambda: time.time() + 1000))
    cli("auto", *data, *tiny(50, linear=LINEAR), "cross_validate=false", "refit=false", "~report")
    assert board()["linear"]["epochs"] == "1 of 50"
    assert "max_epochs: 1\n" in Path("run/experiment/best.yaml").read_text("utf-8")
    assert DEADLINE not in os.environ


def test_two_images_a_class_get_two_folds(jobs_in_process):
    class_folders("few", ("a", "b", "c", "d"), each=2)
    cli("auto", "data=folder", "data.root=few", *tiny(head=HEAD, linear=LINEAR), "~report", "refit=false")
    assert [fold.name for fold in sorted(Path("run").glob("linear*/fold_*"))] == ["fold_0", "fold_1"]
    assert {row["outcome"] for row in board().values()} == {"finished"}


@pytest.mark.parametrize(
    ("keys", "own", "jobs"),
    [("queue.gpus=[2,1]", 2, ["2", "1"]), ("trainer.devices=[1]", 1, [None]), ("seed=1", 1, ["1", "2"])],
)
def test_it_works_on_the_gpus_that_were_chosen_and_not_on_a_full_one(monkeypatch, keys, own, jobs):
    def require_room(device, _):
        if device.index == 0:
            raise UserError("cuda:0 has no free memory.")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(auto_jobs, "require_working_gpu", require_room)
    device, slots = auto_jobs.choose_devices(compose_jobs("auto", [keys])[0])
    assert (device.index, [slot.environment.get("CUDA_VISIBLE_DEVICES") for slot in slots]) == (own, jobs)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["time_limit=5s"], "The least that would do is time_limit=45s"),
        (["time_limit=soon"], "such as 90s"),
        (["model=resnet18"], "auto chooses the models"),
        (["data.val_fraction=0"], "validation split"),
        (["metric=acuracy"], "metric=acuracy is not possible"),
        (["trainer.max_epochs=null"], "trainer.max_epochs"),
        (["data.image_size=big"], "data.image_size=big"),
        (["+candidates.mine={sides:[32]}"], "needs a recipe"),
        (["time_limit=50s", "trainer.max_epochs=20000"], "The least that would do is time_limit="),
    ],
)
def test_mistakes(data, keys, message):
    assert message in cli("auto", *data, *tiny(linear=LINEAR), *keys, status=2)
    assert not Path("run").exists()


def test_the_shipped_candidates_compose():
    for keys in compose_jobs("auto", [])[0].candidates.values():
        assert compose_jobs("train", Candidate(**keys).recipe)[0].model.pretrained


def test_the_plan_fits_the_time_and_tunes_only_where_that_may_pay():
    def attempts(seconds, **losses):
        candidates = {name: Candidate([], [1], share=0.1) for name in "ab"}
        candidates |= {f"tune_{name}": Candidate([], [1], (2, 9), after=name) for name in "ab"}
        speeds = {False: HeadSpeed(1e-6, 1e-6, 1e5, 100), True: Speed(0, 1e-7, 1e-6, 0, True, 1e-7)}

        def measure(name, _):
            return Measured(speeds["tune" in name], [(100, 100), (200, 200)])

        planner = Planner(candidates, measure, Counts(1000, 200, 0), done := [])
        while attempt := planner.next_attempt(lambda: seconds - sum(each.seconds for each in done), seconds):
            attempt.outcome, attempt.seconds = "finished", attempt.planned_seconds
            attempt.loss = losses.get(attempt.candidate, 0.3)
            done.append(attempt)
        assert len(done) == 1 or sum(each.seconds for each in done) <= seconds
        return [each.name for each in done]

    assert attempts(3) == []
    assert attempts(8) == attempts(24) == ["a_100x100"]  # in 8 s, on a part of the images
    assert attempts(4000, b=0.25)[2:] == ["tune_b_200x200", "tune_a_200x200"]
    assert attempts(4000, b=0.9)[2:] == ["tune_a_200x200"]
    assert attempts(4000, b=0.01)[2:] == []


def scored(logits, truth):
    tasks = Tasks(DataSpec("multiclass", ("a", "b")))
    return Scored(tasks, [""] * len(truth), tasks.rounded(logits.softmax(dim=1)), truth)


def test_a_member_joins_only_if_it_gains_more_than_noise():
    torch.manual_seed(0)
    truth, groups = torch.randint(2, (400,)), np.arange(400)
    one, other = (torch.eye(2)[truth] * 2 + 1.5 * torch.randn(400, 2) for _ in range(2))
    twin, on_a_part = one + 0.05 * torch.randn(400, 2), other.index_fill(0, torch.arange(200), torch.nan)
    assert np.count_nonzero(choose_members([scored(one, truth), scored(twin, truth)], groups, 4)) == 1
    assert np.count_nonzero(choose_members([scored(one, truth), scored(on_a_part, truth)], groups, 4)) == 2
    assert np.count_nonzero(choose_members([scored(one, truth), scored(other, truth)], groups, 1)) == 1


def test_on_random_labels_the_reported_score_is_chance_where_the_chosen_one_is_not():
    fair, flattered = [], []
    for seed in range(60):
        torch.manual_seed(seed)
        truth = torch.randint(2, (60,))
        models = [scored(torch.randn(60, 2), truth) for _ in range(8)]
        chosen = {True: cross_fitted_blend(models, np.arange(60), 4), False: blend(models, choose_weights(models))}
        for is_fair, each in chosen.items():
            (fair if is_fair else flattered).append((each.predictions.argmax(dim=1) == truth).double().mean())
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


def test_a_member_is_tested_before_another_candidate_can_use_up_the_time(data, jobs_in_process):
    output = cli("auto", *data, *tiny(linear=LINEAR, head=HEAD), "cross_validate=false", "refit=false", "~report")
    assert output.index("linear_32x32 predicts 15 test images") < output.index("Next: head")
