"""Data sets as they are shipped: each trains with one command, or is refused with the command that works."""

import re
import shlex
import shutil
from pathlib import Path

import helpers
import layouts
import pytest
from helpers import (
    class_folders,
    cli,
    column,
    forgetful,
    log_of,
    loose_images,
    metrics,
    read,
    refused,
    rows,
    train,
    write,
)

import imgcls
from imgcls import spec
from imgcls.data.listing.folders import list_folder
from imgcls.errors import UserError
from imgcls.inference.deployed import Deployed
from imgcls.inference.export import metadata

pytestmark = pytest.mark.usefixtures("blank_plots")

FOLDER = ["data=folder", "data.root=set"]
ROOT = Path("set")


def offered(*words):
    """The keys of the command that a refusal offers."""
    return shlex.split(refused(*words).split("This will probably work:")[1])[2:]


def counts(run):
    splits = list(column(run / "split.csv", "split").values())
    return [splits.count(split) for split in ("train", "val", "test")]


@pytest.mark.parametrize(
    ("title", "layout", "classes", "split"),
    [
        ("Dogs vs. Cats", layouts.dogs_vs_cats, 2, [10, 2, 0]),
        ("Oxford Pets", layouts.oxford_pets, 3, [14, 4, 0]),
        ("Roboflow export with", layouts.roboflow, 3, [12, 6, 3]),
        ("Label Studio", layouts.label_studio, 3, [10, 2, 0]),
        ("CheXpert", layouts.chexpert, 5, [18, 6, 0]),
        ("one file for each split", layouts.split_lists, 2, [12, 4, 6]),
    ],
)
def test_the_commands_that_open_the_manual_train(title, layout, classes, split):
    layout(Path())
    for export in Path().glob("project-*.csv"):
        export.rename("export.csv")
    page = (helpers.ROOT / "docs/data.md").read_text("utf-8")
    (keys,) = re.findall(rf"(?m)^\|[^|]*{title}[^|]*\| `imgcls train (.*?)`", page)
    run = train(*shlex.split(keys))
    assert (len(metrics(run)["classes"]), counts(run)) == (classes, split)


@pytest.mark.parametrize("root", ["set", "set/train"])
def test_dogs_vs_cats_is_refused_with_a_pattern_that_works(root):
    layouts.dogs_vs_cats(ROOT)
    seen = read(*offered("data=folder", f"data.root={root}"))
    assert (seen.classes, seen.counts) == (["cat", "dog"], [10, 2, 0])


@pytest.mark.parametrize("pattern", ["^[a-z]+", "[a-z]{3,}", r"(cat|dog)\.\d+", r"^(\w+?)\."])
def test_a_pattern_is_taken_as_typed_and_travels(pattern):
    layouts.dogs_vs_cats(ROOT)
    run = train(*FOLDER, f"data.label_pattern={pattern}")
    assert "test1 are in no class" in log_of(run)
    model = imgcls.load(run)
    assert metadata(Deployed(model.members, model.tasks))["label_pattern"] == pattern
    for name, root in {"named": "set/train", "sorted": class_folders("sorted_photos")}.items():
        cli("evaluate", f"checkpoint={forgetful(run)}", "data=folder", f"data.root={root}", f"run_dir={name}")
        assert [own["count"] for own in metrics(name)["test"]["per_class"].values()] == [6, 6]


def test_a_pattern_that_fails_says_where():
    layouts.dogs_vs_cats(ROOT)
    assert "no regular expression" in refused(*FOLDER, "data.label_pattern=(cat")
    assert "cat.0.jpg" in refused(*FOLDER, "data.label_pattern=owl")
    loose_images("set/train", ["17.jpg"])
    assert "17.jpg" in refused(*FOLDER, "data.label_pattern=^[a-z]+")


@pytest.mark.parametrize(
    "folders", ["train test", "train_images test_images", "Train Test2", "train unlabeled", "train_1 train_2"]
)
def test_folders_that_are_named_like_splits_are_no_classes_and_their_table_is_offered(folders):
    names = [f"{number}.png" for number in range(10)]
    for folder in folders.split():
        loose_images(ROOT / folder, names if folder == folders.split()[0] else ["x.png", "y.png"])
    assert "data.label_pattern" in refused(*FOLDER)
    write("set/train.csv", "id,kind\n" + "".join(f"{at},{'ab'[at % 2]}\n" for at in range(10)))
    assert read(*offered(*FOLDER)).classes == ["a", "b"]


@pytest.mark.parametrize(
    "folders", ["ImagesTrain ImagesTest", "trn tst", "imagesTr imagesTs", "train private", "labeled unlabeled"]
)
def test_other_names_for_splits(folders):
    for folder in folders.split():
        loose_images(ROOT / folder, ["1.png"])
    with pytest.raises(UserError, match="look like splits"):
        list_folder(ROOT)


def test_the_parts_of_a_download_are_no_classes():
    loose_images("set/images_part_1", ["a.png", "b.png"])
    loose_images("set/images_part_2", ["c.png", "d.png"])
    write("set/metadata.csv", "image_id,dx\na,nv\nb,mel\nc,nv\nd,mel\n")
    assert offered(*FOLDER) == ["data=csv", "data.table=set/metadata.csv"]


def test_splits_inside_the_classes_are_refused_with_the_right_order():
    for name in ("cat", "dog"):
        class_folders(ROOT / name, ("train", "test"), each=1)
    assert "as in train/cat/" in refused(*FOLDER)


@pytest.mark.parametrize("classes", [("bus", "train"), ("test_negative", "test_positive"), ("csv", "spirals")])
def test_classes_may_be_called_like_splits_or_like_our_data_sets(classes):
    class_folders("spirals", classes)
    assert read("data=folder", "data.root=spirals").classes == list(classes)


def test_ids_that_two_splits_share_lead_to_the_folder_of_their_table():
    for seed, split in enumerate(("train", "val")):
        class_folders(f"made/{split}", each=2, seed=seed)
        shutil.copytree(f"made/{split}/cat", ROOT / split)
        write(ROOT / f"{split}.csv", "id,label\n0.png,a\n1.png,b\n")
    seen = read("data=csv", "data.table=set/train.csv", "data.val_table=set/val.csv")
    assert seen.splits == {
        "0.png": "train",
        "1.png": "train",
        "val/0.png": "val",
        "val/1.png": "val",
    }


def test_oxford_pets_by_names_or_by_lists_and_never_by_its_masks():
    layouts.oxford_pets(ROOT)
    seen = read("data=folder", "data.root=set/images", r"data.label_pattern=(.+)_\d+")
    assert set(seen.classes) == set(layouts.BREEDS)
    assert all(words in refused(*FOLDER) for words in ("trainval.txt", "give it to data=csv"))
    keys = ["data=csv", "data.table=set/annotations/trainval.txt", "data.test_table=set/annotations/test.txt"]
    keys.append("data.images=set/images")
    assert all(f"data.label_column={number}  has" in refused(*keys) for number in (2, 3, 4))
    seen = read(*keys, "data.label_column=2")
    assert (seen.classes, seen.counts) == (["1", "2", "3"], [10, 2, 6])
    lists = ["data=csv", "data.table=set/annotations/list.txt", "data.label_column=3"]
    assert "masks" in refused(*lists)
    seen = read(*lists, "data.images=set/images")
    assert (seen.classes, sum(seen.counts)) == (["1", "2"], 18)


def test_roboflow_trains_on_its_own_splits():
    layouts.roboflow(ROOT)
    run = train(*offered(*FOLDER))
    assert (metrics(run)["task"], metrics(run)["classes"], counts(run)) == ("multilabel", layouts.DISEASES, [12, 6, 3])
    cli("evaluate", f"checkpoint={run}", "run_dir=scored")
    assert rows("scored/predictions/test.csv") == rows(run / "predictions/test.csv")


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_label_studio_with_the_photos_that_were_uploaded(suffix):
    layouts.label_studio(ROOT)
    table = f"set/project-3-at-2024-03-01.{suffix}"
    run = train("data=csv", f"data.table={table}")
    assert (metrics(run)["task"], metrics(run)["classes"], sum(counts(run))) == ("multilabel", layouts.DISEASES, 12)
    cli("predict", f"checkpoint={run}", f"input={table}")
    assert len(rows("predictions.csv")) == 12


def test_chexpert_is_refused_with_its_columns_and_what_minus_one_may_mean():
    layouts.chexpert(ROOT)
    keys = ["data=csv", "data.table=set/train.csv", "data.val_table=set/valid.csv"]
    keys = offered(*keys, shlex.split(refused(*keys).split("could be meant:")[1].splitlines()[1])[0])
    assert "data.uncertain=ignore" in keys
    seen = read(*keys)
    assert (seen.classes, seen.counts) == (layouts.FINDINGS, [18, 6, 0])
    shutil.rmtree("set/train/patient00002")
    assert "no file for 'CheXpert-v1.0-small/train/patient00002" in refused(*keys)


def test_a_list_for_each_split(jobs_in_process):
    layouts.split_lists(ROOT)
    keys = offered(*FOLDER)
    assert read(*keys).counts == [12, 4, 6]
    assert "Nothing is wrong" in cli("check", *keys, "data.image_size=8")
    pooled = metrics(train(*keys, "data.folds=2", command="crossval"))
    assert (pooled["oof"]["count"], pooled["test"]["count"]) == (16, 6)
    write("set/test.txt", "images/20000.jpg\nimages/20001.jpg\n")
    assert read(*keys).counts == [12, 4, 0]


def test_the_plots_of_an_earlier_run_are_not_taken_for_data():
    layouts.split_lists(Path())
    keys = ["data=csv", "data.table=train.txt", "data.val_table=val.txt", "data.test_table=test.txt"]
    assert list(train(*keys, report=True).rglob("*.png"))
    assert "Nothing is wrong" in cli("check", *keys, "data.image_size=8")


def test_a_table_away_from_its_images_is_told_the_key_and_no_other_folder_is_searched():
    layouts.split_lists(ROOT)
    write("set/meta/train.txt", Path("set/train.txt").read_text())
    message = refused("data=csv", "data.table=set/meta/train.txt")
    assert "data.images" in message and "probably work" not in message


def test_nested_classes():
    class_folders("set/fruit/apple", ("red",))
    class_folders("set/fruit", ("lime",), seed=1)
    class_folders("set/drinks", ("water",), seed=2)
    run = train(*FOLDER)
    assert metrics(run)["classes"] == ["drinks", "fruit"]
    assert all(word in log_of(run) for word in ("3 folders", "data.class_depth=leaf"))
    assert read(*FOLDER, "data.class_depth=2").classes == ["apple", "lime", "water"]
    run = train(*FOLDER, "data.class_depth=leaf")
    cli("evaluate", f"checkpoint={forgetful(run)}", *FOLDER, "run_dir=scored")
    assert column("scored/predictions/test.csv", "truth")["fruit/apple/red/0.png"] == "red"

    class_folders("set/drinks/wine", ("red",), seed=3)
    assert "data.class_depth=path" in log_of(train(*FOLDER, "data.class_depth=leaf"))
    assert "drinks/wine/red" in read(*FOLDER, "data.class_depth=path").classes
    assert "data.class_depth=0" in refused(*FOLDER, "data.class_depth=0")


def test_a_test_folder_of_unknowns_is_not_scored():
    class_folders("set/train")
    class_folders("set/test", ("unknown",), seed=1)
    assert read(*FOLDER).counts == [10, 2, 0]


def test_the_limit_on_images(monkeypatch):
    layouts.split_lists(ROOT)
    monkeypatch.setattr(spec, "MAX_IMAGES", 5)
    assert "set holds over 5 images" in refused(*FOLDER)
    assert "train.txt holds over 5 images" in refused("data=csv", "data.table=set/train.txt")
