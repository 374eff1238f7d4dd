"""Runs that earlier code wrote still open. Add a folder for each new format, and never change an old one."""

import shutil
from pathlib import Path

import pytest
from helpers import ROOT, cli, column, loose_images, metrics, rows, train, write
from PIL import Image

import imgcls
from imgcls.data.preparing import splits
from imgcls.models import checkpoint
from imgcls.runs import folder

STORED = ROOT / "tests/stored_runs"


@pytest.fixture(params=sorted(folder.name for folder in STORED.glob("format_*")))
def stored(request):
    shutil.copytree(STORED / request.param, ".", dirs_exist_ok=True)


def test_the_current_format_is_stored():
    assert all((STORED / f"format_{part.FORMAT_VERSION}").is_dir() for part in (folder, checkpoint))


def test_it_predicts_what_it_did(stored):
    cli("predict", "checkpoint=run", "input=photos", "probabilities=true", "device=cpu")
    now = column("predictions.csv", "p_cat")
    for image_id, then in column("run/predictions/val.csv", "p_cat").items():
        assert float(now[image_id]) == pytest.approx(float(then), abs=1e-4)


def test_it_resumes(stored):
    before = rows("run/history.csv")
    cli("train", "resume=run", "data.root=photos", "trainer.max_epochs=3")
    *kept, added = rows("run/history.csv")
    assert (kept, added["epoch"]) == (before, "3")


def test_its_report_is_written_again(stored):
    cli("report", "run=run")
    assert "Confusion" in Path("run/report.html").read_text("utf-8")


def test_a_run_with_several_targets_and_an_input_column():
    shutil.copytree(STORED / "targets_format_3", ".", dirs_exist_ok=True)
    cli("predict", "checkpoint=run", "input=pets.csv", "images=pets", "probabilities=true", "device=cpu")
    for title in ("kind_p_cat", "step_p_10", "size"):
        now = column("predictions.csv", title)
        for image_id, then in column("run/predictions/val.csv", title).items():
            assert float(now[image_id]) == pytest.approx(float(then), abs=1e-3)
    cli("train", "resume=run", "data.table=pets.csv", "data.images=pets", "trainer.max_epochs=3")
    assert len(rows("run/history.csv")) == 3


def test_a_run_keeps_a_split_that_would_not_be_drawn_today():
    """Its training images include a copy of a test image, which would now be withheld."""
    shutil.copytree(STORED / "split_format_2", ".", dirs_exist_ok=True)
    then = column("run/split.csv", "split")
    assert column(train("data=folder", "data.root=photos") / "split.csv", "split") != then
    output = cli("train", "resume=run", "data.root=photos", "trainer.max_epochs=3")
    assert column("run/split.csv", "split") == then
    assert f"Data: {list(then.values()).count('train')} train" in output
    assert (metrics("run")["test"]["count"], metrics("run")["test"]["left_out"]) == (3, 1)


def test_a_resume_does_not_depend_on_how_splits_are_drawn(stored, monkeypatch):
    usual = splits._deal
    monkeypatch.setattr(splits, "_deal", lambda *given: [1 - part for part in usual(*given)])
    cli("train", "resume=run", "data.root=photos", "trainer.max_epochs=3")
    assert set(column("run/predictions/val.csv", "label")) == {
        image_id for image_id, split in column("run/split.csv", "split").items() if split == "val"
    }
    write("run/split.csv", Path("run/split.csv").read_text("utf-8").replace(",train", ",val", 1))
    assert "split have changed" in cli("train", "resume=run", "trainer.max_epochs=4", status=2)


def test_a_resume_refuses_a_split_that_the_user_has_changed():
    def write_table(splits):
        write("t.csv", "id,label,part\n" + "".join(f"{at}.png,{at % 2},{splits[at // 2 % 4]}\n" for at in range(16)))

    loose_images(".", [f"{at}.png" for at in range(16)])
    write_table(["train", "train", "val", "test"])
    run = train("data=csv", "data.table=t.csv", "data.label_column=label", "data.split_column=part")
    for changed in (["train", "val", "train", "test"], ["test", "train", "val", "train"]):
        write_table(changed)
        assert "split have changed" in cli("train", f"resume={run}", "trainer.max_epochs=2", status=2)


def test_a_cross_validation_resumes_without_its_first_fold(data, jobs_in_process):
    before = metrics(run := train(*data, "data.folds=2", command="crossval"))
    shutil.rmtree(run / "fold_0")
    cli("crossval", f"resume={run}")
    assert metrics(run) == before


def test_a_run_that_reduced_its_jpegs_keeps_to_that_and_a_new_one_decodes_them_whole():
    def probabilities(run, suffix="jpg"):
        return imgcls.load(run).predict([f"{file}.{suffix}" for file in files]).p_cat.tolist()

    shutil.copytree(STORED / "jpeg_format_3", ".", dirs_exist_ok=True)
    then = column("run/predictions/val.csv", "p_cat")
    files = [Path("photos", image_id).with_suffix("") for image_id in then]
    network = ["model=small_cnn", "model.widths=[4,4]", "model.hidden=[]"]  # the two runs share a cache too
    new = train("data=folder", "data.root=photos", "init_from=run", *network)
    assert probabilities("run") == pytest.approx(list(map(float, then.values())), abs=1e-5)
    assert "learned from" in cli("evaluate", "checkpoint=run", "data=folder", "data.root=photos", "run_dir=scored")
    cli("train", "resume=run", "data.root=photos", "trainer.max_epochs=3")
    for file in files:
        Image.open(f"{file}.jpg").save(f"{file}.png")
    assert probabilities(new) == probabilities(new, "png")
    assert probabilities("run/checkpoints/last.ckpt") != probabilities("run/checkpoints/last.ckpt", "png")
    for run in ("run", new):
        scored = column(f"{run}/predictions/val.csv", "p_cat")
        now = imgcls.load(run).predict([f"photos/{image_id}" for image_id in scored]).p_cat.tolist()
        assert now == pytest.approx(list(map(float, scored.values())), abs=1e-5)
