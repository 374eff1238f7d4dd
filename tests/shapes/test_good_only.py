"""`model=good_only` learns from one class."""

import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from helpers import cli, column, log_of, metrics, picture, read, refused, rows, save, train, weights

from imgcls.analysis.heatmaps import grad_cam
from imgcls.images.reader import read_image
from imgcls.models.checkpoint import load_classifier


def write_parts(folder, count, seed=0, is_scratched=False):
    for number in range(count):
        part = picture([seed, number], 1, (64, 64))
        if is_scratched:
            part.paste((255, 0, 255), (48, 0, 64, 16))
        save(part, f"{folder}/{number}.png")


def small(folder="."):
    """A tiny transformer, whose random weights tell colours apart."""
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit").state_dict(), weights := f"{folder}/vit.pth")
    keys = ["model.timm_backbone=test_vit", f"model.pretrained={weights}", "model.patches=300", "data.image_size=64"]
    return ["model=good_only", *keys, "data=folder", f"data.root={folder}/parts", "data.group_shots=false"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder with good and scratched parts, and a run."""
    with chdir(folder := tmp_path_factory.mktemp("good_only")):
        write_parts("parts/good", 100)
        write_parts("parts/scratch", 6, 1, is_scratched=True)
        train(*small(folder), "model.normal=good", "model.false_alarms=0.1", report=True).rename("run")
    return folder


def test_defects_are_only_scored_and_the_rate_is_stated(project):
    run, splits = project / "run", column(project / "run/split.csv", "split")
    assert {split for name, split in splits.items() if name.startswith("scratch")} == {"val"}
    scores = metrics(run)["val"]
    assert (scores["auroc"], scores["per_class"]["unusual"]["recall"], scores["false_alarms"]) == (1, 1, 0.1)
    assert scores["per_class"]["good"]["recall"] == pytest.approx(0.9, abs=0.11)
    assert "10.0% of new good images are called unusual" in log_of(run)
    assert weights(run)["classifier.net.memory"].shape[0] == 300
    assert "The most unusual images" in (run / "report.html").read_text("utf-8")


def test_predict_evaluate_and_the_script_agree_on_new_parts(project):
    write_parts("new/good", 10, 2)
    write_parts("new/dent", 4, 3, is_scratched=True)
    checkpoint = f"checkpoint={project}/run"
    cli("predict", checkpoint, "input=new", "probabilities=true")
    found = rows("predictions.csv")
    assert [row["label"] for row in found[:4]] == ["unusual"] * 4
    assert all((float(row["score"]) > 1) == (row["label"] == "unusual") for row in found)
    assert "Of the 4 others, it finds 100.0%" in cli(
        "evaluate", checkpoint, "data=folder", "data.root=new", "run_dir=e"
    )
    assert column("e/predictions/test.csv", "label") == column("predictions.csv", "label")

    cli("export", checkpoint, "format=python")
    subprocess.run([sys.executable, "shipped/predict.py", "new", "--output", "script.csv"], check=True)
    for ours, theirs in zip(found, rows("script.csv"), strict=True):
        assert list(ours) == list(theirs)
        assert float(ours["score"]) == pytest.approx(float(theirs["score"]), rel=0.01)


def test_the_heat_map_is_on_the_defect(project):
    pixels = read_image(project / "parts/scratch/0.png").pixels
    (heat,) = grad_cam(load_classifier(project / "run/checkpoints/best.ckpt"), np.array([pixels]), torch.ones(1, 1))
    assert np.unravel_index(heat.argmax(), heat.shape) == (0, 3)


def test_one_class_is_told_of_it_and_few_images_give_an_honest_rate():
    write_parts("parts", 9)
    run = train(*small())
    assert (metrics(run)["classes"], metrics(run)["val"]["auroc"]) == (["parts", "unusual"], None)
    assert "10.0% of new good images" in log_of(run)
    assert "No image here is a known defect" in log_of(run)
    (run / "metrics.json").unlink()
    cli("train", f"resume={run}")
    assert metrics(run)["val"]["false_alarms"] == 0.1
    write_parts("one/good", 8)
    for root in ("one", "parts"):
        assert refused("data=folder", f"data.root={root}").count("model=good_only") == 1


def test_loose_images_are_good_only_where_they_train(project):
    write_parts("parts/train", 10)
    write_parts("parts/test", 3, 1, is_scratched=True)
    data = read(*small())
    assert {Path(image_id).parent.name for image_id in data.splits} == {"train"}
    assert "3 other images are in no class folder" in data.log

    write_parts("parts/test/scratch", 2, 2, is_scratched=True)
    write_parts("parts/test/good", 2, 3)
    assert "model.normal=NAME" in refused(*small())
    assert read(*small(), "model.normal=good").counts == [8, 2, 4]
    write_parts("mixed", 10)
    write_parts("mixed/scratch", 4, 1, is_scratched=True)
    assert "in none of them" in refused(*(key.replace("./parts", "mixed") for key in small()))

    write_parts("new", 5, 4)
    cli("evaluate", f"checkpoint={project}/run", "data=folder", "data.root=new", "run_dir=scored")
    assert metrics("scored")["test"]["per_class"]["good"]["count"] == 5


def test_the_normal_class_is_the_one_that_trains_or_is_asked_for():
    write_parts("parts/train/ok", 10)
    write_parts("parts/test/ok", 3, 1)
    write_parts("parts/test/crack", 3, 2, is_scratched=True)
    found = read(*small())
    assert (found.classes, found.counts, found.truth["test/crack/0.png"]) == (["ok", "unusual"], [8, 2, 6], "unusual")
    write_parts("parts/train/crack", 3, 3, is_scratched=True)
    assert "model.normal=NAME" in refused(*small())
    assert "Did you mean 'ok'" in refused(*small(), "model.normal=OK")
    assert "validation" in refused(*small(), "model.normal=ok", "data.val_fraction=0")


def test_crossval_scores_each_defect_once(project, jobs_in_process):
    run = train(*small(project), "model.normal=good", "data.folds=2", command="crossval")
    scores = metrics(run)["oof"]
    assert (scores["count"], scores["per_class"]["unusual"]["count"], scores["auroc"]) == (106, 6, 1)
    assert "5.0% of new good images" in log_of(run)


def test_new_parts_get_the_stated_rate_though_the_memory_has_second_shots_of_its_own():
    for number in range(80):
        for shot in range(3):
            save(picture(number, 1, (64, 64)).point(lambda value: value + shot), f"parts/p{number}_{shot}.png")  # noqa: B023
    run = train(*small(), r"data.group_pattern=p(\d+)", "model.false_alarms=0.2")
    assert "240 held-out good images, in 80 independent groups" in log_of(run)
    write_parts("new", 200, 5)
    cli("predict", f"checkpoint={run}", "input=new")
    assert 0.1 < np.mean([row["label"] == "unusual" for row in rows("predictions.csv")]) < 0.3
