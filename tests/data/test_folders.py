import os
import shutil
from pathlib import Path

import pytest
from helpers import (
    class_folders,
    cli,
    column,
    log_of,
    loose_images,
    metrics,
    picture,
    read,
    refused,
    rows,
    save,
    train,
    write,
)
from PIL import Image

FOLDER = ["data=folder", "data.root=photos"]


def splits_of(run):
    return column(run / "split.csv", "split")


@pytest.mark.parametrize(
    "names", [("train", "val", "test"), ("Training", "VALID", "Testing"), ("TRAIN", "validation", "Test")]
)
def test_own_split_is_kept(names):
    for seed, name in enumerate(names):
        class_folders(f"photos/{name}", each=2, seed=seed)
    meant = dict(zip(names, ("train", "val", "test"), strict=True))
    splits = read(*FOLDER).splits
    assert len(splits) == 12
    assert all(split == meant[image_id.split("/")[0]] for image_id, split in splits.items())


@pytest.mark.parametrize("folder", ["photos", "photos/train"])
def test_split_is_stratified_and_seeded(folder):
    class_folders(folder, each=10)
    first, again, other = (read(*FOLDER, f"seed={seed}").splits for seed in (0, 0, 1))
    assert first == again != other
    assert sorted(name.split("/")[-2] for name in first if first[name] == "val") == ["cat", "cat", "dog", "dog"]


def test_unlabelled_test_folder_is_explained():
    class_folders("photos/train")
    loose_images("photos/test", ["a.png", "b.png"])
    run = train(*FOLDER)
    assert "imgcls predict" in log_of(run)
    assert "test" not in metrics(run)


def test_classes_match_by_name_when_val_lacks_one():
    class_folders("photos/train", ("ant", "bee", "cow"))
    class_folders("photos/val", ("ant", "bee", "cow"), seed=1)
    shutil.rmtree("photos/val/ant")
    run = train(*FOLDER, "trainer.max_epochs=6")
    assert all(
        row["image_id"].split("/")[1] == row["truth"] == row["label"] for row in rows(run / "predictions/val.csv")
    )
    assert metrics(run)["val"]["auroc"] == metrics(run)["val"]["balanced_accuracy"] == 1


@pytest.mark.parametrize("stranger", ["Cat", "owl"])
def test_class_that_training_lacks_is_refused(stranger):
    class_folders("photos/train")
    class_folders("photos/val", (stranger,), seed=1)
    message = refused(*FOLDER)
    assert repr(stranger) in message
    assert "cat" in message


def test_clutter_is_neither_class_nor_image():
    class_folders("photos")
    for name in (".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png", "cat/.ipynb_checkpoints/a.png"):
        save(picture(1), f"photos/{name}")
    for name in (".DS_Store", "cat/._a.jpg", "cat/Thumbs.db", "dog/notes.txt"):
        write(f"photos/{name}", "x")
    seen = read(*FOLDER)
    assert seen.classes == ["cat", "dog"]
    assert len(seen.splits) == 12


def test_numbered_classes_are_in_natural_order():
    class_folders("photos", ("10", "1", "2"))
    run = train(*FOLDER, "trainer.max_epochs=6")
    assert metrics(run)["classes"] == ["1", "2", "10"]
    cli("predict", f"checkpoint={run}", "input=photos/10")
    assert set(column("predictions.csv", "label").values()) == {"10"}


def test_subfolders_links_and_suffixes_are_found_and_a_loop_ends():
    class_folders("photos")
    names = ["deep/er/a.JPG", "b.jpeg", "c.webp", "d.tif", "e.bmp"]
    loose_images("photos/cat", names)
    save(picture(500), "elsewhere/f.png")
    os.symlink(Path("elsewhere").resolve(), "photos/cat/linked")
    os.symlink(Path("photos").resolve(), "photos/cat/loop")
    found = read(*FOLDER).splits
    assert len(found) == 18
    assert {f"cat/{name}" for name in [*names, "linked/f.png"]} <= found.keys()


def test_empty_and_tiny_classes_get_a_warning():
    class_folders("photos")
    Path("photos/empty").mkdir()
    save(picture(7, 2), "photos/lonely/1.png")
    seen = read(*FOLDER, "data.val_fraction=0.6")
    assert "empty has no images" in seen.log
    assert "'lonely' has one image" in seen.log
    assert seen.splits["lonely/1.png"] == "train"


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda: class_folders("photos", ("cat",)), "two classes"),
        (lambda: write("photos/notes.txt", "x"), "notes.txt"),
        (lambda: class_folders("photos/pets"), "one level too high"),
        (lambda: class_folders("photos/pets/train"), "one level too high"),
        (lambda: write("photos", "PK"), "no folder and no archive"),
    ],
)
def test_wrong_layout_is_refused_with_the_right_one(make, shown):
    make()
    message = refused(*FOLDER)
    assert shown in message
    assert "ROOT/CLASS/image.jpg" in message


def test_awkward_paths_work_in_every_command():
    name = "照片 é a=b,c (1) ~x ${y} it's"
    class_folders(name, ("猫", "dog (2)"))
    source = ["data=folder", f"data.root={name}"]
    run = f"{name} run"
    cli("train", *source, "model=net_lin", "trainer.max_epochs=1", f"run_dir={run}", f"note={name}")
    cli("train", f"resume={run}", "trainer.max_epochs=2")
    cli("evaluate", f"checkpoint={run}", *source, f"run_dir={run} 2")
    cli("check", *source, "data.image_size=8", f"run_dir={run} 3")
    cli("report", f"run={run}")
    cli("export", f"checkpoint={run}", "format=torchscript", f"output={name}.pt")
    cli("predict", f"checkpoint={run}", f"input={name}", f"output={name}.csv")
    assert "猫/0.png" in column(f"{name}.csv", "label")
    assert name in Path(run, "README.md").read_text(encoding="utf-8")


def test_heic_is_never_passed_over():
    class_folders("photos")
    Path("photos/cat/a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    assert "a.heic" in refused(*FOLDER)


def test_data_folder_is_left_as_it_is():
    before = {path: path.stat().st_mtime_ns for path in class_folders("photos").rglob("*")}
    train(*FOLDER)
    assert "inside the data folder" in cli("train", *FOLDER, "model=net_lin", "run_dir=photos/run", status=2)
    assert {path: path.stat().st_mtime_ns for path in Path("photos").rglob("*")} == before


def test_extra_data_only_trains_and_never_repeats_a_scored_image(photos, data):
    class_folders("more", ("cat", "dog"), seed=8)
    shutil.copy(photos / "val/cat/0.png", "more/cat/leak.png")
    run = train(*data, "data.extra=more")
    assert [split for name, split in splits_of(run).items() if name.startswith(("cat/", "dog/"))] == ["train"] * 12
    assert list(column(run / "skipped.csv", "reason")) == ["cat/leak.png"]


def test_extra_data_cannot_add_a_class(data):
    class_folders("more", ("Cat", "dog"), seed=8)
    assert "Did you mean 'cat'" in refused(*data, "data.extra=more")


@pytest.mark.parametrize(
    "folders", ["training_set test_set", "seg_train/seg_train seg_test/seg_test", "TrainData ValData unsorted"]
)
def test_splits_under_other_names_are_not_taken_for_classes(folders):
    for seed, folder in enumerate(folders.split()):
        class_folders(f"photos/{folder}", each=2, seed=seed)
    assert "look like splits" in refused(*FOLDER)


def test_a_class_may_have_a_splits_word_and_subfolders():
    for seed, folder in enumerate(["steam_train", "valley", "contest"]):
        class_folders(f"photos/{folder}", ("day", "night"), each=2, seed=seed)
    assert read(*FOLDER, "data.class_depth=1").classes == ["contest", "steam_train", "valley"]


def test_the_cache_tries_an_unreadable_file_again(monkeypatch):
    class_folders("photos")
    save(picture(77), "photos/cat/rare.bmp")
    Image.init()
    with monkeypatch.context() as patch:  # as before a plug-in is installed
        patch.setitem(Image.OPEN, "BMP", (Image.OPEN["BMP"][0], lambda _: False))
        assert "rare.bmp" in refused(*FOLDER)
    assert "cat/rare.bmp" in read(*FOLDER).splits
