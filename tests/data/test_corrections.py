"""data.corrections, data.merge_classes and data.drop_classes."""

import json
from pathlib import Path

import pytest
from helpers import class_folders, cli, column, forgetful, log_of, loose_images, metrics, refused, rows, train, write

import imgcls
from imgcls.inference.deployed import Deployed
from imgcls.inference.export import metadata

FOLDER = ["data=folder", "data.root=photos"]
TABLE = ["data=csv", "data.table=train.csv", "data.images=images"]
FIX = "data.corrections=fix.csv"


def truth(run, *keys):
    cli("evaluate", f"checkpoint={forgetful(run)}", *keys, f"run_dir={run}_scored")
    return column(f"{run}_scored/predictions/test.csv", "truth")


def table(labels, ids=None):
    ids = ids or [f"a{number}" for number in range(10)]
    loose_images("images", [f"{name}.png" for name in ids])
    write("train.csv", "id,label\n" + "".join(f"{name},{labels[at % len(labels)]}\n" for at, name in enumerate(ids)))


def test_corrections_relabel_folders_beside_exclusions_and_survive_a_resume():
    before = sorted(class_folders("photos").rglob("*"))
    write("fix.csv", "image_id,label\ncat/0.png,dog\ncat/1.png,dog\ndog/0.png,dog\n")
    write("out.txt", "cat/1.png\n")
    keys = [*FOLDER, FIX, "data.exclude=out.txt"]
    run = train(*keys)
    assert "labels of 3 images (1 had that label already)" in log_of(run)
    assert rows(run / "corrections.csv")[0] == {"image_id": "cat/0.png", "label": "dog", "was": "cat"}
    read = truth(run, *keys)
    assert (read["cat/0.png"], read["cat/2.png"], "cat/1.png" in read) == ("dog", "cat", False)
    assert rows(f"{run}_scored/corrections.csv") == rows(run / "corrections.csv")
    assert sorted(Path("photos").rglob("*")) == before

    cli("train", f"resume={run}", "trainer.max_epochs=2")
    write("fix.csv", "image_id,label\ncat/2.png,dog\n")
    assert "have changed" in cli("train", f"resume={run}", "trainer.max_epochs=3", status=2)
    assert rows(train(*FOLDER, f"data.corrections={run}/corrections.csv") / "corrections.csv") == rows(
        run / "corrections.csv"
    )


def test_corrections_reach_every_fold(jobs_in_process):
    class_folders("photos")
    write("fix.csv", "image_id,label\ncat/0.png,dog\n")
    run = train(*FOLDER, FIX, "data.folds=2", command="crossval")
    assert column(run / "predictions/oof.csv", "truth")["cat/0.png"] == "dog"
    assert rows(run / "corrections.csv") == [{"image_id": "cat/0.png", "label": "dog", "was": "cat"}]


@pytest.mark.parametrize(
    ("labels", "keys", "fix", "expected"),
    [
        (["x", "y", "x y"], ["data.task=multilabel"], "a0,y x\na1,\n", ["x y", ""]),
        (["x x", "y", "x x|y"], ["data.task=multilabel"], "a0,y|x x\na1,x x\n", ["x x|y", "x x"]),
        (["1.5", "2.25"], [], 'a0,"-3,5"\na1,4\n', ["-3.5", "4.0"]),
        (["no", "yes"], ["data.task=binary"], "a0.png,yes\n", ["yes", "yes"]),
        (["", *"xyxyxyxyx"], [], "a0,y\n", ["y", "x"]),
        (["x", "y"], [], "", ["x", "y"]),
    ],
)
def test_corrections_for_every_task(labels, keys, fix, expected):
    table(labels)
    write("fix.csv", "image_id,label\n" + fix)
    read = truth(train(*TABLE, *keys, FIX), *TABLE, *keys, FIX)
    assert [read["a0"], read["a1"]] == expected


def test_corrections_that_went_through_a_spreadsheet():
    table(["01", "-x", "true"], ["007", "=1+1", "0.50", *"abcdef"])
    write("fix.csv", "Image_ID;Label\r\n7;'-x\r\n'=1+1;TRUE\r\n0.5;1\r\n;\r\n", "utf-8-sig")
    read = truth(train(*TABLE, FIX), *TABLE, FIX)
    assert [read["007"], read["'=1+1"], read["0.50"]] == ["'-x", "true", "01"]


def test_every_wrong_correction_is_named():
    class_folders("photos")
    write("fix.csv", "image_id,label\ncat/9.png,dog\ncat/0.png,Dog\n1.png,cat\ncat/2.png,\ncat/3,cat\ncat/3,dog\n")
    message = refused(*FOLDER, FIX, "data.on_bad_image=skip")
    assert all(f"row {number}:" in message for number in (2, 3, 4, 5, 7))
    assert "Did you mean 'dog'" in message


def test_merged_and_dropped_classes_travel_in_the_checkpoint():
    class_folders("photos", ("tabby", "07", "dog", "junk"))
    run = train(*FOLDER, "data.merge_classes={tabby:cat,07:cat}", "data.drop_classes=[junk]")
    assert metrics(run)["classes"] == ["cat", "dog"]
    assert "tabby becomes cat" in log_of(run)
    class_folders("other", ("tabby", "dog"), seed=1)
    read = truth(run / "checkpoints/best.ckpt", "data=folder", "data.root=other")
    assert (read["tabby/0.png"], len(read)) == ("cat", 12)
    model = imgcls.load(run)
    about = json.loads(json.dumps(metadata(Deployed(model.members, model.tasks))))
    assert (about["merge_classes"], about["drop_classes"]) == ({"tabby": "cat", "07": "cat"}, ["junk"])


def test_a_dropped_label_leaves_its_images_in_multilabel():
    table(["x", "y", "z", "x z"])
    run = train(*TABLE, "data.task=multilabel", "data.drop_classes=z")
    assert (metrics(run)["classes"], len(rows(run / "split.csv"))) == (["x", "y"], 10)


@pytest.mark.parametrize("key", ["data.merge_classes={Cat:pet}", "data.drop_classes=[Cat]"])
def test_a_misspelt_class_is_neither_merged_nor_dropped(key):
    class_folders("photos")
    assert "Did you mean 'cat'" in refused(*FOLDER, key)
