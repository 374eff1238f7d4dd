"""A container's labels and splits are those that the user gave, or else it is refused. Nothing here trains."""

import io
import json
import tarfile
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import loose_images, picture, write

from imgcls import CsvDataModule, FolderDataModule
from imgcls.errors import UserError
from imgcls.inference.inputs import list_inputs
from imgcls.spec import DataSpec, Preprocess
from imgcls.tasks.interface import ModelNeeds

pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
TREES = ["oak", "ash", "elm"]
X, Y = np.random.default_rng(0).integers(0, 256, (6, 16, 16), np.uint8), np.arange(6) % 3
NUMBERED = {("train", str(number)): 2 for number in range(3)}
NAMED = {("train", name): 2 for name in TREES}
picture(0).save(_file := io.BytesIO(), "JPEG")
PHOTO = _file.getvalue()


def with_test(counts):
    return counts | {("test", label): count for (_, label), count in counts.items()}


def counts(data):
    """How many images each split has of each class."""
    samples = (data if hasattr(data, "make_listing") else FolderDataModule(data)).make_listing().samples
    assert not any(sample.fault for sample in samples)
    return Counter((sample.split or "train", "+".join(sample.labels)) for sample in samples)


def refusal(data):
    with pytest.raises(UserError) as raised:
        counts(data)
    return str(raised.value)


def made(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return path


def pack(path, members):
    """A zip or a tar. A member with no content is a photo."""
    members = {name: content.encode() if content else PHOTO for name, content in members.items()}
    with tarfile.open(made(path), "w") if path.endswith(".tar") else zipfile.ZipFile(made(path), "w") as archive:
        for name, content in members.items():
            if path.endswith(".tar"):
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
            else:
                archive.writestr(name, content)
    return path


def pairs(image, beside, text):
    """Six photos, each with a small file. The names may hold its number and its tree."""
    rows = [(image.format(n=n, tree=TREES[n % 3]), beside.format(n=n, tree=TREES[n % 3]), text(n)) for n in range(6)]
    return {name: content for photo, file, own in rows for name, content in ((photo, ""), (file, own))}


def shard(path):
    return pack(path, pairs("{n}.jpg", "{n}.cls", lambda n: str(n % 3)))


def write_parquet(path, count=2, about=None, **columns):
    table = pyarrow.table({"image": [PHOTO] * count, **columns})
    parquet.write_table(table.replace_schema_metadata(about and {"huggingface": about}), made(path))
    return path


def npz(**arrays):
    np.savez("set.npz", **arrays)
    return "set.npz"


@pytest.mark.parametrize(
    "keys",
    [
        ("xtrain", "ytrain", "xtest", "ytest"),
        ("trainX", "trainY", "testX", "testY"),
        ("training_data", "train_labels", "test", "testing_targets"),
        ("train_images", "train_grade", "test_images", "test_grade"),
    ],
)
def test_arrays_pair_by_their_names(keys):
    assert counts(npz(**dict(zip(keys, (X, Y, X, Y), strict=True)))) == with_test(NUMBERED)


@pytest.mark.parametrize(
    "arrays",
    [
        {"arr_0": X, "arr_1": Y, "arr_2": X[:3], "arr_3": Y[:3]},
        {"oak": X, "ash": X},
        {"x_train": X, "x_test": X},
        {"x_train": X, "x_val": X, "labels": np.tile(Y, 2)},
        {"x_train": X, "y_train": Y, "x_test": X, "y_test": Y[:5]},
        {"x_tr": X, "y_tr": Y, "x_te": X, "y_te": Y},
        {"images": X, "labels": Y[:5], "site": Y},
        {"images": X.transpose(1, 2, 0), "labels": Y},
    ],
)
def test_arrays_that_do_not_pair_are_refused(arrays):
    assert "x_train=" in refusal(npz(**arrays))


def test_other_arrays_do_not_become_labels_or_images():
    npz(x=X, y=np.eye(3)[Y], boxes=np.ones((6, 3)), features=np.ones((6, 768)))
    assert counts(CsvDataModule("set.npz", label_column=["0", "1", "2"])) == NUMBERED
    assert "Which column" in refusal(npz(x=X, y=Y, lbl=Y + 3))
    assert counts(npz(arr_0=X, arr_1=Y)) == NUMBERED
    assert counts(npz(x=X, y=np.eye(256)[Y])) == NUMBERED


@pytest.mark.parametrize(
    "names", [("k-{}-imgs.npz", "k-{}-labels.npz"), ("X_{}.npy", "y_{}.npy"), ("{}.npz", "{}_y.npy")]
)
def test_images_and_labels_in_two_files(names):
    for split in ("train", "test"):
        for name, array in zip(names, (X, Y), strict=True):
            (np.save if name.endswith("y") else np.savez)(made(f"set/{name.format(split)}"), array)
    assert counts("set") == with_test(NUMBERED)
    assert len(list_inputs([Path("set")], None, None, "utf-8", None)[0]) == 12
    (np.save if names[1].endswith("y") else np.savez)(f"set/{names[1].format('test')}", Y[:4])
    assert "fit none" in refusal("set")


@pytest.mark.parametrize("labels", [Y, np.eye(3)[Y], Y[:, None].astype(float)])
@pytest.mark.parametrize("key", ["class_names", "classes", "target_names"])
def test_an_array_names_the_classes(key, labels):
    assert counts(npz(x=X, y=labels, **{key: TREES})) == NAMED
    assert "Mend the list" in refusal(npz(x=X, y=labels, **{key: TREES[:2]}))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classnames.txt", "oak\r\nash\r\nelm\r\n"),
        ("labels.txt", "2 elm\n0 oak\n1 ash"),
        ("classes.json", json.dumps(TREES)),
        ("class_names.json", '{"elm": 2, "oak": 0, "ash": 1}'),
    ],
)
def test_a_file_names_the_classes_of_shards(name, text):
    shard("set/train/0.tar"), shard("set/test/0.tar"), write(f"set/{name}", text)
    assert counts("set") == with_test(NAMED)
    assert counts("set/test") == NAMED


def test_a_list_of_names_is_checked_and_leaves_a_model_of_numbers_alone():
    shard("set/0.tar"), write("set/classes.txt", "oak\nash")
    assert "a label is 2" in refusal("set")
    write("set/classes.txt", "\n".join(TREES))
    for data in (FolderDataModule("set"), CsvDataModule("set")):
        data.follow(DataSpec("multiclass", ("0", "1", "2")), Preprocess((8, 8)))
        assert counts(data) == NUMBERED
    resumed = FolderDataModule("set").make_listing(ModelNeeds(Preprocess((8, 8)), classes=("0", "1", "2")))
    assert resumed.samples[0].labels == ("0",)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("json", lambda n: json.dumps({"camera": n % 2})),
        ("json", lambda n: "{cut"),
        ("txt", lambda n: f"seen on day {n % 2}"),
        ("cls", lambda n: str(n % 3)),
    ],
)
def test_a_tar_gives_what_its_folder_gives(suffix, text):
    assert counts(pack("set.tar", pairs("all/{tree}/{n}.jpg", "all/{tree}/{n}." + suffix, text))) == NAMED


def test_folders_and_labels_that_disagree_in_a_tar_are_refused():
    pack("set.tar", pairs("{tree}/{n}.jpg", "{tree}/{n}.json", lambda n: json.dumps({"label": n // 3})))
    assert "data=csv" in refusal("set.tar")
    assert counts(CsvDataModule("set.tar")) == {("train", "0"): 3, ("train", "1"): 3}


def test_a_shard_keeps_the_splits_of_its_folders():
    members = [pairs(split + "/{n}.jpg", split + "/{n}.txt", lambda n: TREES[n % 3]) for split in ("train", "test")]
    assert counts(pack("set.tar", members[0] | members[1])) == with_test(NAMED)


@pytest.mark.parametrize(
    ("image", "beside"),
    [("s{n}.input.jpg", "s{n}.output.txt"), ("s{n}.rgb.jpg", "s{n}.cls"), ("s.{n}.jpg", "s.{n}.cls")],
)
def test_names_with_several_dots(image, beside):
    assert counts(pack("set.tar", pairs(image, beside, lambda n: TREES[n % 3]))) == NAMED


def test_two_pictures_for_one_label_are_refused():
    members = pairs("{n}.jpg", "{n}.cls", str) | {f"{n}.depth.png": "" for n in range(6)}
    assert "several pictures" in refusal(pack("set.tar", members))


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole, at: whole[:at],
        lambda whole, at: whole[: at + 100],
        lambda whole, at: whole[: at + 600],
        lambda whole, at: whole[:at] + bytes(1024) + whole[at + 1024 :],
        lambda whole, at: whole[:at] + b"?" + whole[at + 1 :],
        lambda whole, at: whole[:at] + bytes(len(whole) - at),
        lambda whole, at: whole + whole,
    ],
)
def test_a_cut_or_damaged_tar_is_refused(damage):
    path = Path(pack("set.tar", {f"{name}/{n}.jpg": "" for name in TREES for n in range(20)}))
    with tarfile.open(path) as archive:
        at = archive.getmembers()[40].offset
    path.write_bytes(damage(path.read_bytes(), at))
    assert "not a whole" in refusal(path)


@pytest.mark.parametrize(
    "name",
    [
        "{}.zip",
        "{}.tar",
        "{}/part-0.tar",
        "{}.parquet",
        "{}/part-0.parquet",
        "tree={}/part-0.parquet",
        "{}.npz",
        "{}.npy",
    ],
)
def test_a_container_for_each_class(name):
    for split in ("train", "test"):
        for tree in TREES:
            path = made(f"set/{split}/{name.format(tree)}")
            if ".np" in name:
                (np.save if name.endswith("y") else np.savez)(path, X[:2])
            elif name.endswith(".parquet"):
                write_parquet(path)
            else:
                pack(path, {f"{tree}/{n}.jpg": "" for n in range(2)})
    assert counts("set") == with_test(NAMED)
    assert counts("set/train") == NAMED
    listed = [sample.id for sample in FolderDataModule("set").make_listing().samples]
    assert sorted(sample.id for sample in list_inputs([Path("set")], None, None, "utf-8", None)[0]) == sorted(listed)


def test_partitions_give_columns_and_splits():
    for split in ("train", "test"):
        for label in ("train", "test%20tube"):
            write_parquet(f"set/split={split}/label={label}/part-0.parquet")
    assert counts("set") == with_test({("train", "train"): 2, ("train", "test tube"): 2})


def test_an_archive_of_class_folders_for_each_split():
    for split in ("train", "test"):
        pack(f"set/{split}.zip", {f"{split}/{tree}/{n}.jpg": "" for tree in TREES for n in range(2)})
    assert counts("set") == with_test(NAMED)


@pytest.mark.parametrize(
    "names",
    [
        ("000", "001"),
        ("shard-a", "shard-b"),
        ("day1", "day2"),
        ("9f8e7d6c5b4a-0", "0a1b2c3d4e5f-0"),
        ("images", "masks"),
    ],
)
def test_the_parts_of_a_download_are_no_classes(names):
    for name in names:
        pack(f"set/{name}.tar", {"1.jpg": ""})
    assert "not named like classes" in refusal("set")


def test_archives_for_each_class_with_other_columns_or_another_format():
    for tree in TREES:
        pack(f"set/{tree}.tar", {"1.jpg": "", "1.json": '{"camera": "a"}', "2.jpg": "", "2.json": '{"camera": "b"}'})
    assert "data.label_column=folder" in refusal("set")
    assert counts(CsvDataModule("set", label_column="folder")) == NAMED
    write("set/fir.tar.gz", "packed")
    assert "fir.tar.gz" in refusal("set")


@pytest.mark.parametrize("kind", [int, float, bool])
def test_a_list_of_flags_in_parquet(kind):
    flags = [[kind(flag) for flag in row] for row in ([1, 0, 1], [0, 1, 0], [0, 0, 0])]
    assert set(counts(write_parquet("set/a.parquet", 3, labels=flags))) == {("train", own) for own in ("0+2", "1", "")}
    write("set/classes.txt", "\n".join(TREES))
    assert set(counts("set")) == {("train", own) for own in ("elm+oak", "ash", "")}


def test_a_project_of_teachable_machine():
    members = {f"{tree}-!-{n}.jpg": "" for tree in TREES for n in range(2)} | {"manifest.json": "{}"}
    assert counts(pack("trees.tm", members)) == counts(pack("trees.zip", members)) == NAMED


def cvat(subsets):
    loose_images(".", [f"{n}.png" for n in range(12)])
    tags = (
        f'<image name="{n}.png" subset="{subsets[n // 6]}"><tag label="{TREES[n % 3]}"/></image>' for n in range(12)
    )
    return CsvDataModule(write("cvat.xml", f"<annotations>{''.join(tags)}</annotations>"))


def test_the_subsets_of_cvat_are_the_split():
    assert counts(cvat(["Train", "Test"])) == counts(cvat(["default", "Test"])) == with_test(NAMED)
    assert "'holdout'" in cvat(["Train", "holdout"]).make_listing().samples[-1].fault.detail
    assert counts(cvat(["north", "south"])) == dict.fromkeys(NAMED, 4)


def test_a_repeated_category_id_of_coco_is_refused():
    coco = {"images": [], "categories": [{"id": 1, "name": "oak"}, {"id": 1, "name": "ash"}]}
    assert "1 is oak and ash" in refusal(CsvDataModule(write("coco.json", json.dumps(coco))))


def test_empty_arrays_and_other_files_in_an_npz():
    with zipfile.ZipFile(npz(x_train=X, y_train=Y, x_test=X[:0], y_test=Y[:0], version=2), "a") as archive:
        archive.writestr("README.txt", "Six trees.")
    assert counts("set.npz") == NUMBERED
    for empty in (X[:0], X[:, :0], np.zeros((6, 0)), np.zeros(0)):
        assert "no images" in refusal(npz(x=empty, y=Y))


def test_an_encrypted_npz_is_refused():
    content = bytearray(Path(npz(x=X, y=Y)).read_bytes())
    content[content.index(b"PK\1\2") + 8] |= 1  # the flag in the index
    Path("set.npz").write_bytes(content)
    assert "password" in refusal("set.npz")


@pytest.mark.parametrize(
    "about", [b"{cut", b"\xff", "[]", '{"info": 3}', '{"info": {"features": {"label": {"names": "oak"}}}}']
)
def test_malformed_metadata_in_parquet_is_refused(about):
    assert "malformed" in refusal(write_parquet("set.parquet", about=about, label=[0, 1]))
