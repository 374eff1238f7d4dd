"""Advice stays inside what the user named, prints only commands that list the data, and offers no guesses."""

import shutil
from pathlib import Path

import pytest
from helpers import class_folders, cli, loose_images, write

from imgcls import CsvDataModule, FolderDataModule
from imgcls.errors import UserError

LABELS = "image_id,label\n" + "".join(f"{number}.png,{['cat', 'dog'][number % 2]}\n" for number in range(6))


@pytest.fixture(autouse=True)
def pool(own_folder):
    loose_images("pool", [f"{number}.png" for number in range(6)])


def advice(root="pool"):
    try:
        return FolderDataModule(root).make_listing().layout_help
    except UserError as error:
        return str(error)


def test_only_a_table_inside_the_root_is_offered():
    write("labels.csv", LABELS)
    assert "labels.csv" not in advice()
    shutil.move("labels.csv", "pool")
    assert "imgcls train data=csv data.table=" in advice()


@pytest.mark.parametrize("row", ["gone.png,cat", "0.png,dog", "0.png,NA"])
def test_a_command_that_would_be_refused_is_not_printed(row):
    write("pool/labels.csv", f"{LABELS}{row}\n")
    assert "labels.csv has the labels" in advice()
    assert "imgcls train" not in advice()


def test_a_pattern_leaves_the_separator_out_of_the_class():
    loose_images("project", [f"{name}-!-{number}.png" for name in ("cat", "dog") for number in range(3)])
    assert "hold the classes: cat, dog." in advice("project")


def test_a_folder_that_is_no_better_is_not_offered():
    class_folders("outer/inner/train", ("cat",))
    class_folders("outer/inner/val", ("cat",))
    assert "data.root=" not in advice("outer")


@pytest.mark.parametrize("keys", [[], ["probabilities=true"]])
def test_what_predict_wrote_is_only_for_data_extra(trained, photos, keys):
    cli("predict", f"checkpoint={trained}", "input=pool", "output=pool/answers.csv", *keys)
    assert "If " + str(Path("pool/answers.csv")) not in advice() and "imgcls train" not in advice()
    for data in (
        CsvDataModule("pool/answers.csv"),
        FolderDataModule(photos, corrections="pool/answers.csv"),
        FolderDataModule(photos / "train", val_table="pool/answers.csv"),
    ):
        with pytest.raises(UserError, match=r"guesses.*data\.extra"):
            data.make_listing()
    listing = FolderDataModule(photos, extra="pool/answers.csv").make_listing()
    assert sum(sample.split == "extra" for sample in listing.samples) == 6


def test_a_runs_predictions_are_no_labels(trained, photos):
    with pytest.raises(UserError, match="guesses"):
        CsvDataModule(trained / "predictions/val.csv", photos).make_listing()


def test_predictions_that_the_user_has_edited_are_theirs(trained):
    cli("predict", f"checkpoint={trained}", "input=pool")
    write("predictions.csv", LABELS.replace("cat", "lynx"))
    assert CsvDataModule("predictions.csv", "pool").classes == ["dog", "lynx"]


def test_a_list_for_folders_is_not_told_a_key_of_tables(photos):
    write("lists/val.txt", "a.png,cat\nb.png,dog\n")
    with pytest.raises(UserError, match="names no image") as refusal:
        FolderDataModule(photos / "train", val_table="lists/val.txt").make_listing()
    assert "data.images" not in str(refusal.value)
