"""Layouts and labels that are easily read wrongly. Each gives the right result, or a refusal that leads to it."""

import json
import random
import shlex
import sys
from pathlib import Path

import openpyxl
import pandas
import pytest
from helpers import (
    class_folders,
    cli,
    column,
    loose_images,
    metrics,
    picture,
    read,
    refused,
    save,
    train,
    write,
)
from hypothesis import given
from hypothesis import strategies as st

from imgcls import CsvDataModule, FolderDataModule
from imgcls.errors import UserError

FOLDER, TABLE = ["data=folder", "data.root=set"], ["data=csv", "data.table=train.csv", "data.images=images"]
TABLE.append("data.group_shots=false")  # the images of one colour are too alike
FILES = [f"p{number}.jpg" for number in range(24)]
LABELS = [["rust", "scab", "healthy"][number % 3] for number in range(24)]
TRUTH = {file: (label,) for file, label in zip(FILES, LABELS, strict=True)}


@pytest.fixture(autouse=True)
def images(own_folder):
    loose_images("images", FILES)


def table(**columns):
    pandas.DataFrame({"image": FILES, **columns}).to_csv("train.csv", index=False)


def listed(path="train.csv", **keys):
    return CsvDataModule(path, "images", **keys).make_listing()


def labels_of(listing):
    return {sample.id: sample.labels for sample in listing.samples}


def offered(*words):
    return shlex.split(refused(*words).split("This will probably work:")[1])[2:]


def counts(run):
    splits = list(column(run / "split.csv", "split").values())
    return [splits.count(split) for split in ("train", "val", "test")]


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}.png", "{}_mask.png"),
        ("{}.jpg", "{}-seg_1.png"),
        ("{}.png", "mask_{}.png"),
        ("images/{}.png", "lung masks/{}.png"),
    ],
)
def test_masks_do_not_train(photo, mask):
    for number in range(12):
        for colour, name in enumerate((photo, mask)):
            save(picture([number, colour]), f"set/{'ab'[number % 2]}/{name.format(number)}")
    seen = read(*FOLDER)
    assert set(seen.splits) == {f"{'ab'[n % 2]}/{photo.format(n)}" for n in range(12)}
    assert "12 masks are left out" in seen.log


def test_a_class_called_masks_is_a_class():
    class_folders("set", ("masks", "no_mask"))
    assert sum(read(*FOLDER).counts) == 12


def test_fold_folders_are_folds_and_other_repeated_folders_are_in_doubt():
    for fold in range(3):
        class_folders(f"set/fold_{fold}", each=3, seed=fold)
    run = train(*FOLDER, "data.fold=1")
    assert metrics(run)["classes"] == ["cat", "dog"]
    assert {name[:6] for name in column(run / "predictions/val.csv", "truth")} == {"fold_1"}

    for fold, site in enumerate(("north", "south", "west")):
        Path(f"set/fold_{fold}").rename(f"set/{site}")
    assert all(key in refused(*FOLDER) for key in ("data.class_depth=1", "data.class_depth=2"))
    assert read(*FOLDER, "data.class_depth=1").classes == ["north", "south", "west"]


def test_sizes_and_splits_are_never_taken_for_the_class():
    sizes = {"Width": [30 + n % 4 for n in range(24)], "part": ["train"] * 18 + ["val"] * 6}
    table(**sizes, ClassId=LABELS)
    assert labels_of(listed()) == TRUTH
    table(**sizes, sign=LABELS)
    message = refused(*TABLE)
    assert "probably work" not in message
    assert "data.label_column=sign  has 3 values: rust, scab, healthy" in message
    assert "data.label_column=part" not in message


OTHER_COLUMNS = {
    "width": lambda n: 30 + n % 4,
    "split": lambda n: "train" if n < 18 else "val",
    "patient": lambda n: f"p{n // 2}x",
    "age": lambda n: 20.5 + n,
    "note": lambda n: f"note {n}",
    "source": lambda n: "camera",
    "flag": lambda n: n % 2,
    "other flag": lambda n: int(n % 5 == 0),
}
TITLES = ["dx", "kind", "Width", "patient_id", "value", "x", "y", "part", "score", "name2", "age", "stage"]


@given(
    st.sets(st.sampled_from(sorted(OTHER_COLUMNS)), max_size=3),
    st.sampled_from(["names", "numbers", "binary"]),
    st.integers(0, 999),
)
def test_no_reading_and_no_printed_command_takes_a_wrong_column(others, kind, seed):
    labels = {"names": LABELS, "numbers": [str(n % 3 + 5) for n in range(24)], "binary": ["yes", "no", "no"] * 8}[kind]
    columns = [FILES, labels, *([OTHER_COLUMNS[name](n) for n in range(24)] for name in sorted(others))]
    shuffler = random.Random(seed)
    shuffler.shuffle(columns)
    pandas.DataFrame(dict(zip(shuffler.sample(TITLES, len(columns)), columns, strict=True))).to_csv(
        "train.csv", index=False
    )
    truth = {file: (label,) for file, label in zip(FILES, labels, strict=True)}

    try:
        assert labels_of(listed()) == truth
        messages = []
    except UserError as error:
        messages = [str(error)]
        assert others
    messages.append(FolderDataModule(".").make_listing().layout_help)
    for message in messages:
        if "probably work" in message:
            words = shlex.split(message.split("This will probably work:")[1])[3:]
            keys = dict(word.removeprefix("data.").split("=", 1) for word in words)
            assert labels_of(CsvDataModule(**keys).make_listing()) == truth


def test_minus_one_means_no_where_nothing_else_does():
    table(bald=[1, -1] * 12, young=[1, 1, -1] * 8)
    listing = listed()
    assert [sample.labels for sample in listing.samples[:3]] == [("bald", "young"), ("young",), ("bald",)]
    assert not any(sample.uncertain for sample in listing.samples)
    assert "data.uncertain=0" in offered(*TABLE, "data.uncertain=ignore")


def test_two_targets_are_not_bad_rows():
    table(kind=[n % 5 for n in range(24)], severity=[n % 3 for n in range(24)])
    for more in ([], ["data.on_bad_image=skip"]):
        message = refused(*TABLE, "data.label_column=[kind,severity]", *more)
        assert "name it alone" in message
        assert "on_bad_image" not in message


def test_votes_become_probabilities():
    table(happy=[7, 1] * 12, sad=[3, 9] * 12)
    assert listed().samples[0].probabilities == {"happy": 0.7, "sad": 0.3}
    table(happy=[6, 1] * 12, sad=[2, 9] * 12)
    keys = [*TABLE, "data.label_column=[happy,sad]"]
    assert "data.votes=true" in refused(*keys)
    assert listed(label_column=["happy", "sad"], votes=True).samples[0].probabilities == {"happy": 0.75, "sad": 0.25}
    cli("evaluate", f"checkpoint={train(*keys, 'data.votes=true')}", *keys)


@pytest.mark.parametrize(
    ("title", "cells", "expected"),
    [
        ("is_valid", [False] * 18 + [True] * 6, [18, 6, 0]),
        ("is_valid", [0] * 18 + [1] * 6, [18, 6, 0]),
        ("partition", [0] * 12 + [1] * 6 + [2] * 6, [12, 6, 6]),
        ("Usage", ["Training"] * 12 + ["PublicTest"] * 6 + ["PrivateTest"] * 6, [12, 6, 6]),
    ],
)
def test_a_column_of_splits_is_kept_with_no_key(title, cells, expected):
    table(kind=LABELS, **{title: cells})
    assert read(*TABLE).counts == read(*TABLE, f"data.split_column={title}").counts == expected


def test_a_column_that_may_not_be_a_split_is_asked_about():
    table(label=LABELS, is_valid=[True] * 22 + [False] * 2)
    assert "data.split_column=null" in refused(*TABLE)
    assert read(*TABLE, "data.split_column=null").counts == [19, 5, 0]
    table(label=LABELS, part=["train"] * 16 + ["test"] * 6 + ["later"] * 2)
    assert "'later'" in refused(*TABLE)


def test_a_list_of_labels_for_val():
    class_folders("set/train")
    loose_images("set/val/images", FILES[:4])
    write("set/val/val_annotations.txt", "".join(f"{FILES[n]}\t{['cat', 'dog'][n % 2]}\t0\t{n}\n" for n in range(4)))
    run = train(*offered(*FOLDER))
    assert counts(run) == [12, 4, 0]
    assert list(column(run / "predictions/val.csv", "truth").values()) == ["cat", "dog"] * 2


def test_lists_of_paths_take_their_classes_from_the_folders():
    class_folders("set")
    write("train.txt", "".join(f"{name}/{n}\n" for name in ("cat", "dog") for n in range(5)))
    write("test.txt", "cat/5\ndog/5\n")
    run = train("data=csv", "data.table=train.txt", "data.test_table=test.txt", "data.images=set")
    assert column(run / "predictions/test.csv", "truth") == {"cat/5": "cat", "dog/5": "dog"}
    assert counts(run) == [8, 2, 2]


def test_coco_and_cvat():
    ids = {"rust": 10, "scab": 7, "healthy": 0}
    coco = {
        "images": [{"id": 500 - n, "file_name": file, "width": 40} for n, file in enumerate(FILES)],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "annotations": [{"image_id": 500 - n, "category_id": ids[name]} for n, name in enumerate(LABELS)][::-1],
    }
    listing = listed(write("coco.json", json.dumps(coco, indent=1)))
    assert (listing.task, labels_of(listing)) == ("multiclass", TRUTH)
    coco["annotations"].append({"image_id": 500, "category_id": 7})
    listing = listed(write("coco.json", json.dumps(coco)))
    assert (listing.task, listing.samples[0].labels) == ("multilabel", ("rust", "scab"))

    tags = "".join(f'<image id="{n}" name="{FILES[n]}"><tag label="{name}"/></image>' for n, name in enumerate(LABELS))
    assert labels_of(listed(write("cvat.xml", f"<annotations>{tags}</annotations>"))) == TRUTH
    write("boxes.xml", '<annotations><image name="p0.jpg"><box label="a"/></image></annotations>')
    assert "only the tags" in refused("data=csv", "data.table=boxes.xml")


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, cells in sheets.items():
        sheet = book.create_sheet(title)
        for row in cells:
            sheet.append(row)
    book.save("train.xlsx")
    return "train.xlsx"


def test_several_sheets():
    header, *body = [["image", "label"], *map(list, zip(FILES, LABELS, strict=True))]
    assert labels_of(listed(workbook(Notes=[["by", "the lab"]], Labels=[header, *body]))) == TRUTH
    listing = listed(workbook(Test=[header, *body[18:]], Train=[header, *body[:18]]))
    assert [sample.split for sample in listing.samples] == [None] * 18 + ["test"] * 6
    workbook(First=[header, *body[:9]], Second=[header, *body])
    assert "data.sheet=NAME" in refused("data=csv", "data.table=train.xlsx", "data.images=images")
    assert labels_of(listed("train.xlsx", sheet="Second")) == TRUTH


def test_a_formula_with_no_value_is_never_read_as_0():
    workbook(
        Labels=[["image", "a", "b"], *([file, n % 2, f"=B{n + 2}" if n > 5 else 1] for n, file in enumerate(FILES))]
    )
    assert "cell C8" in refused("data=csv", "data.table=train.xlsx", "data.images=images")


def test_a_long_json_integer_keeps_its_digits_beside_a_null():
    records = [{"image": file, "label": 9007199254740993 + n % 2 if n else None} for n, file in enumerate(FILES)]
    labels = labels_of(listed(write("train.json", json.dumps(records))))
    assert set(labels.values()) == {(), ("9007199254740993",), ("9007199254740994",)}


def key_in(message, name):
    return next(
        word for word in shlex.split(message[message.index(f"data.{name}=") :].split(" For ")[0]) if word
    ).rstrip(".")


def test_labels_in_doubt_are_refused_with_the_key_for_each_reading():
    table(label=["NA", "NA", *LABELS[2:]])
    message = refused(*TABLE)
    assert "NA" not in read(*TABLE, key_in(message, "drop_classes")).classes
    assert "data.classes_as_typed=true" in message
    assert "NA" in read(*TABLE, "data.classes_as_typed=true").classes

    table(label=["RUST", "rust.", *LABELS[2:]])
    assert read(*TABLE, key_in(refused(*TABLE), "merge_classes")).classes == ["healthy", "rust", "scab"]


@pytest.mark.parametrize("cells", [["1,000.5", "12", "2,500"], ["1.000,5", "12", "2.500"]])
def test_marks_of_thousands(cells):
    table(price=cells * 8)
    listing = listed()
    assert (listing.task, [sample.labels for sample in listing.samples[:3]]) == (
        "regression",
        [("1000.5",), ("12",), ("2500",)],
    )


@pytest.mark.skipif(sys.platform == "win32", reason="a folder's name cannot end in a space there")
def test_a_correction_for_a_class_that_ends_in_a_space():
    class_folders("set", ("cat ", "dog"))
    write("fix.csv", 'image_id,label\ndog/0.png,"cat "\n')
    assert labels_of(FolderDataModule("set", corrections="fix.csv").make_listing())["dog/0.png"] == ("cat ",)
    class_folders("set", ("cat",), seed=1)
    assert "could be 'cat', 'cat '" in refused(*FOLDER, "data.corrections=fix.csv", "data.classes_as_typed=true")


@pytest.mark.parametrize("form", ["{} kg", "${}", "{}%"])
def test_measurements_with_units_are_no_classes(form):
    table(weight=[form.format(100.5 + n) for n in range(24)])
    assert "write plain numbers" in refused(*TABLE)
    table(weight=[form.format(100 + n % 2) for n in range(24)])
    assert listed().task == "multiclass"


def test_a_split_alone_is_no_label():
    table(part=["train", "test"] * 12)
    assert "no labels" in refused(*TABLE)


def test_a_serial_number_does_not_win_over_the_files_names():
    loose_images("numbered", [f"{n}.jpg" for n in range(9)])
    write("t.csv", "img_id,img_filename,label\n" + "".join(f"{n},{(n + 1) % 9}.jpg,{LABELS[n]}\n" for n in range(9)))
    assert "img_id, img_filename could hold the ids" in refused("data=csv", "data.table=t.csv", "data.images=numbered")


def test_two_classes_of_one_name_stay_two():
    coco = {
        "images": [{"id": n, "file_name": file} for n, file in enumerate(FILES)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(["crane", "crane", "fox", "fox"])],
        "annotations": [{"image_id": n, "category_id": n % 3} for n in range(24)],
    }
    assert set(labels_of(listed(write("coco.json", json.dumps(coco)))).values()) == {
        ("crane (0)",),
        ("crane (1)",),
        ("fox",),
    }


def test_a_test_table_is_never_offered_for_training():
    class_folders("set/Final_Training/Images")
    loose_images("set/Final_Test/Images", FILES)
    write("set/GT-final_test.csv", "Filename,ClassId\n" + "".join(f"{file},{n % 2}\n" for n, file in enumerate(FILES)))
    assert not any("final_test" in word.lower() for word in offered(*FOLDER))


def test_evaluate_finds_the_column_with_the_models_classes():
    table(fine=LABELS, coarse=["ill", "ill", "well"] * 8)
    cli("evaluate", f"checkpoint={train(*TABLE, 'data.label_column=fine')}", *TABLE, "run_dir=scored")
    assert set(column("scored/predictions/test.csv", "truth").values()) == set(LABELS)
