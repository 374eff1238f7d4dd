"""A command deletes or replaces only what it can prove that it made, and never the only copy of weights."""

import gc
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from helpers import assert_same_run, class_folders, cli, log_of, quick, rows, train, write

from imgcls.data.folder import FolderDataModule
from imgcls.spec import Preprocess
from imgcls.tasks.interface import ModelNeeds

pytestmark = pytest.mark.usefixtures("blank_plots")

FOLDER = ["data=folder", "data.root=photos"]


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("IMGCLS_CACHE", str(tmp_path / "project"))
    return tmp_path / "project"


def cache_entry(run):
    return Path(re.search(r"Image cache: (.*) \(", log_of(run))[1])


def age(folder):
    for path in [folder, *folder.rglob("*/")]:
        os.utime(path, (time.time() - 30 * 86400,) * 2)


def test_every_command_leaves_every_planted_byte(cache, jobs_in_process):
    class_folders(cache / "images")
    data = ["data=folder", f"data.root={cache / 'images'}"]
    entry = cache_entry(train(*data, "data.image_size=9"))
    in_cache = ["digits/0/0000.png", "digits.partial/0/0000.png", "digits.lock", f"images/cat/{'a' * 24}/facts.json"]
    in_runs = ["notes.txt", ".x.partial", ".notes.txt.12.partial", "fold_notes/README.md", "sub/metrics.txt"]
    runs = ["train", "digits", "check", "evaluate", "crossval", "grid", "tune", "compare"]
    outputs = ["labels.csv", "labels.kept-1.csv", "model.onnx", "model.pt"]
    planted = [*(cache / name for name in in_cache), entry / "mine.txt", entry.parent / "holiday/1.jpg", *outputs]
    planted += ["train/fold_0/README.md", *(f"{run}/{name}" for run in runs for name in in_runs)]
    for path in planted:
        write(path, f"the user's own {path}")
    before = {Path(path): Path(path).read_bytes() for path in [*planted, *(cache / "images").rglob("*.png")]}
    age(cache)
    gc.collect()

    cli("train", *quick(*data, report=True), "run_dir=train")
    cli("train", "resume=train", "trainer.max_epochs=2")
    cli("train", *quick("debug=fast"), "run_dir=digits")
    cli("check", *quick(*data), "run_dir=check")
    cli("evaluate", "checkpoint=train", "run_dir=evaluate")
    cli("crossval", *quick(*data, "data.folds=2"), "run_dir=crossval")
    cli("train", "-m", *quick(*data, "seed=1,2"), "run_dir=grid")
    cli("tune", *quick(*data), "trials=1", "run_dir=tune")
    cli("compare", "runs=grid", "run_dir=compare")
    cli("report", "run=train")
    cli("inspect", *quick(*data))
    cli("predict", "checkpoint=train", f"input={cache / 'images/dog'}", "output=labels.csv")
    cli("export", "checkpoint=train", "output=model.onnx")
    cli("export", "checkpoint=train", "output=model.pt")

    moved = {"labels.csv": "labels.kept-2.csv", "model.onnx": "model.kept-1.onnx", "model.pt": "model.kept-1.pt"}
    assert {path: Path(moved.get(str(path), path)).read_bytes() for path in before} == before
    assert sorted(os.listdir(cache / "images")) == ["cat", "dog"]


@pytest.mark.parametrize(
    ("words", "file"),
    [
        ("crossval data.folds=2", "fold_0/README.md"),
        ("tune trials=1", "trial_00/config.yaml"),
        ("tune trials=1", "experiment/best.yaml"),
        ("train -m seed=1,2", "00_seed-1/log.txt"),
        ("train logger=tensorboard", "tensorboard/hparams.yaml"),
        ("train logger=mlflow", "mlflow.db"),
        ("train", ".lock"),
    ],
)
def test_a_run_dir_with_a_file_that_would_be_replaced_is_refused(data, words, file):
    command, *keys = words.split()
    write(f"mine/{file}", "mine")
    assert file.split("/")[0] in cli(command, *quick(*data, *keys), "run_dir=mine", status=2)
    assert [path.read_text() for path in Path("mine").rglob("*") if path.is_file()] == ["mine"]


def test_an_old_cache_is_removed_unless_it_is_in_use(cache):
    class_folders("photos")
    unused = cache_entry(train(*FOLDER, "data.image_size=9"))
    reader = FolderDataModule("photos")
    reader.connect(ModelNeeds(Preprocess((10, 10))))
    age(cache)
    gc.collect()
    entry = cache_entry(train(*FOLDER))
    assert not unused.exists()
    assert next(iter(reader.train_dataloader())).images.any()
    assert (entry / "CACHEDIR.TAG").read_text().startswith("Signature: 8a477f597d28d172789f06886806bc55")
    assert not (cache / "CACHEDIR.TAG").exists()  # which would keep the user's files out of their backups


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("facts.json", lambda content: content[:40]),
        ("8x8", lambda content: bytes(len(content))),
        ("10x10", lambda content: content[:900] + bytes(300) + content[1200:]),
        ("thumbnails", lambda content: content[:-1]),
    ],
)
def test_a_damaged_cache_is_built_again(data, cache, name, damage):
    first = train(*data)
    file = cache_entry(first) / name
    times = file.stat()
    file.write_bytes(damage(file.read_bytes()))
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))  # as a crash or a failing disk leaves it
    again = train(*data)
    assert "MB, built)" in log_of(again)
    assert_same_run(first, again)


@pytest.mark.parametrize(("epochs", "gone"), [(1, []), (3, []), (3, ["metrics.json"])])
def test_resuming_without_the_last_checkpoint_is_refused(data, epochs, gone):
    run = train(*data, f"trainer.max_epochs={epochs}")
    for name in ["checkpoints/last.ckpt", *gone]:
        (run / name).unlink()
    before = {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}
    assert f"init_from={run}" in cli("train", f"resume={run}", "trainer.max_epochs=4", status=2)
    assert {file: file.read_bytes() for file in run.rglob("*") if file.is_file()} == before


def test_a_run_killed_between_its_first_two_checkpoints_resumes(data):
    whole = train(*data)
    shutil.copytree(whole, "killed", ignore=shutil.ignore_patterns("last.ckpt", "metrics.json", "predictions"))
    cli("train", "resume=killed")
    assert_same_run(Path("killed"), whole)
    assert Path("killed/checkpoints/best.kept-1.ckpt").read_bytes() == (whole / "checkpoints/best.ckpt").read_bytes()


def test_predict_replaces_only_its_own_unedited_file(trained, photos):
    words = ["predict", f"checkpoint={trained}", f"input={photos}/val", "output=labels.csv"]
    write("labels.csv", "id,label\na,cat\n")
    assert "labels.kept-1.csv" in cli(*words)
    assert "kept" not in cli(*words, "probabilities=true")
    assert "p_cat" in rows("labels.csv")[0]
    edited = write("labels.csv", Path("labels.csv").read_text().replace(",cat,", ",dog,")).read_text()
    cli(*words)
    assert [file.read_text() for file in sorted(Path().glob("*.kept-*"))] == ["id,label\na,cat\n", edited]


def test_an_export_whose_run_is_gone_is_not_replaced(data, trained):
    run = train(*data)
    for _ in range(2):
        assert "kept" not in cli("export", f"checkpoint={run}", "output=model.pt")
    only_copy = Path("model.pt").read_bytes()
    shutil.rmtree(run)
    cli("export", f"checkpoint={trained}", "output=model.pt")
    assert Path("model.kept-1.pt").read_bytes() == only_copy


def test_notes_in_a_runs_readme_survive_a_resume(data):
    run = train(*data)
    cli("train", f"resume={run}", "trainer.max_epochs=2")
    assert not list(run.glob("*.kept-*"))
    write(run / "README.md", (run / "README.md").read_text("utf-8") + "My notes.")
    cli("train", f"resume={run}", "trainer.max_epochs=3")
    assert (run / "README.kept-1.md").read_text("utf-8").endswith("My notes.")
