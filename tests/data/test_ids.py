"""Which file an id finds, and which it never does."""

import os
import sys
from pathlib import Path

import pytest
from helpers import class_folders, loose_images, write
from layouts import write_rows

from imgcls import CsvDataModule, FolderDataModule
from imgcls.analysis.labelling.label_table import read_label_table
from imgcls.errors import UserError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other systems take only Unicode names")


def found(ids, images="set", table="labels.csv"):
    """Each id's file below set/, or the kind of its fault."""
    write_rows(table, [["image_id", "label"], *([each, "ab"[at % 2]] for at, each in enumerate(ids))])
    return files_of(CsvDataModule(table, images, id_column="image_id"))


def files_of(data):
    samples = data.make_listing().samples
    return [each.fault.kind if each.fault else Path(os.path.relpath(each.path, "set")).as_posix() for each in samples]


@pytest.mark.parametrize(
    "gone",
    ["day1/cam/a.png", "day1/cam/a", "day2/lens/a.png", "C:\\set\\day1\\cam\\a.png", "https://x.org/day1/cam/a.png"],
)
def test_an_id_never_finds_a_file_in_other_folders(gone):
    loose_images("set", ["day2/cam/a.png"])
    assert found([gone]) == ["missing"]


@pytest.mark.parametrize("image_id", ["a", "cam/a.png", "/old/day2/cam/a.png", "/data/upload/3/0a1b2c3d-a.png"])
def test_either_path_may_have_more_leading_folders(image_id):
    loose_images("set", ["day2/cam/a.png"])
    assert found([image_id]) == ["day2/cam/a.png"]


def test_a_table_whose_folder_is_gone_says_which_file_it_lacks():
    loose_images("set", ["day2/a.png", "day2/b.png"])
    write("labels.csv", "image_id,label\nday1/a.png,x\nday1/b.png,y\n")
    for images in ("set", "set/day2"):
        with pytest.raises(UserError, match=r"no file for 'day1/a\.png'"):
            CsvDataModule("labels.csv", images).make_listing()


def test_the_other_ids_show_which_folders_count():
    loose_images("set", ["a.png", "tuesday/b.png", "tuesday/c.png"])
    assert found(["monday/a.png", "tuesday/b.png"]) == ["missing", "tuesday/b.png"]
    assert found(["c.png", "tuesday/b.png", "a.png"]) == ["missing", "tuesday/b.png", "a.png"]
    assert found(["x/monday/c.png", "x/tuesday/b.png"], "set/tuesday") == ["missing", "tuesday/b.png"]


def test_a_training_table_does_not_find_the_test_image_of_the_same_name():
    loose_images("set", ["test/1.png", "test/2.png"])
    assert found(["1.png", "2.png"], table="train.csv") == ["missing", "missing"]
    loose_images("set", ["train/1.png"])
    assert found(["1.png", "2.png"], table="train.csv") == ["train/1.png", "missing"]
    assert found(["1.png", "test/2.png"], table="train.csv") == ["train/1.png", "test/2.png"]


@pytest.mark.parametrize("gone", ["day1/a.png", "a.png"])
def test_label_takes_its_own_ids_exactly(gone):
    loose_images("set", ["day2/a.png", "day2/b.png"])
    read = [Path("labels.csv"), Path("set").resolve(), "multiclass", "utf-8", []]
    write("labels.csv", "image_id,label\nday2/a.png,x\nb,y\n")
    assert len(read_label_table(*read)) == 2
    write("labels.csv", f"image_id,label\n{gone},x\nday2/b.png,y\n")
    with pytest.raises(UserError, match=f"no file for '{gone}'"):
        read_label_table(*read)


@pytest.mark.parametrize("gone", ["day1/a.png", "a.png"])
def test_exclusions_and_corrections_do_not_move_to_another_image(gone):
    loose_images("set", ["day2/a.png", "day2/b.png", "day2/c.png"])
    write("labels.csv", "image_id,label\nday2/a.png,x\nday2/b.png,y\nday2/c.png,y\n")
    listing = CsvDataModule("labels.csv", "set", exclude=write("out.txt", f"{gone}\nday2/b.png\n")).make_listing()
    assert listing.excluded == ["day2/b.png"]
    write("fix.csv", f"image_id,label\n{gone},y\nday2/b.png,x\n")
    with pytest.raises(UserError, match=f"no image '{gone}'"):
        CsvDataModule("labels.csv", "set", corrections="fix.csv").make_listing()


def test_a_list_of_names_alone_still_excludes():
    loose_images("set", ["cat/a.png", "dog/b.png", "dog/c.png"])
    assert FolderDataModule("set", exclude=write("out.txt", "b.png\n")).make_listing().excluded == ["dog/b.png"]


def test_a_correction_for_007_is_not_one_for_7():
    loose_images("set", ["7.png", "8.png"])
    write("labels.csv", "id,label\n7,x\n8,y\n")
    with pytest.raises(UserError, match="no image '007'"):
        CsvDataModule("labels.csv", "set", corrections=write("fix.csv", "image_id,label\n007,y\n")).make_listing()


@pytest.mark.parametrize("title", ["RelativePath", "station"])
@pytest.mark.parametrize("folder", ["{}/cam", "{}\\cam\\", "D:\\traps\\{}\\cam"])
def test_a_folder_and_a_name_in_two_columns(title, folder):
    files = [f"{site}/cam/{number}.png" for site in ("north", "south") for number in range(2)]
    loose_images("set", files)
    rows = [[file[-5:], folder.format(file[:5]), "ab"[at % 2]] for at, file in enumerate(files)]
    write_rows("t.csv", [["File", title, "label"], *rows])
    assert files_of(CsvDataModule("t.csv", "set")) == files
    assert len({each.id for each in CsvDataModule("t.csv", "set", group_column=title).make_listing().samples}) == 4


def test_a_column_of_folders_also_keeps_a_name_from_another_folder():
    loose_images("set", ["south/a.png", "south/b.png"])
    write("t.csv", "folder,file,label\nnorth,a.png,x\nsouth,b.png,y\n")
    assert files_of(CsvDataModule("t.csv", "set")) == ["missing", "south/b.png"]


def test_labels_that_differ_from_the_folders_are_no_folders():
    loose_images("set", ["cat/a.png", "dog/b.png", "dog/c.png"])
    write("t.csv", "file,label\na.png,cat\nb.png,dog\nc.png,cat\n")
    assert files_of(CsvDataModule("t.csv", "set")) == ["cat/a.png", "dog/b.png", "dog/c.png"]


def test_two_columns_that_may_hold_the_folder_are_asked_about():
    loose_images("set", ["north/a.png", "south/a.png"])
    write("t.csv", "file,from,to,label\na.png,north,south,x\na.png,south,north,y\n")
    with pytest.raises(UserError, match="any of from, to could hold the folders"):
        CsvDataModule("t.csv", "set").make_listing()


@linux_only
def test_a_class_whose_name_is_not_utf8_is_refused_at_once():
    class_folders("set", (os.fsdecode(b"caf\xe9"), "bar"), each=1)
    with pytest.raises(UserError, match="caf%E9 have names that are not UTF-8"):
        FolderDataModule("set").make_listing()


@linux_only
def test_such_a_file_gets_an_id_that_finds_it_again():
    loose_images("set", [name := os.fsdecode(b"cat/caf\xe9.png"), "dog/a.png"])
    assert FolderDataModule("set").make_listing().samples[0].id == "cat/caf%E9.png"
    assert found(["cat/caf%E9.png"]) == [name]
    assert FolderDataModule("set", exclude=write("out.txt", "cat/caf%E9.png")).make_listing().excluded
