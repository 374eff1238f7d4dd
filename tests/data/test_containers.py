"""Data sets as they are published: Parquet with pictures, archives, arrays and tables of pixels."""

import io
import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pytest
from helpers import cli, column, log_of, metrics, picture, refused, rows, save, train, write
from PIL import Image

import imgcls
from imgcls import FolderDataModule, spec
from imgcls.containers import container
from imgcls.data.batching.batches import plain_batches
from imgcls.spec import Preprocess
from imgcls.tasks.interface import ModelNeeds

pytestmark = pytest.mark.usefixtures("blank_plots")

pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
NAMES = ["rust", "scab", "healthy"]
SPLITS = {"train": range(18), "test": range(18, 24)}


def photo(number):
    picture([5, number], number % 3).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def grey(number):
    return np.asarray(picture([5, number], number % 3, (16, 16)).convert("L"))


def write_parquet(path, numbers, **columns):
    records = [
        {"image": {"bytes": photo(n), "path": f"{n}.jpg"}, "label": n % 3} | {k: v(n) for k, v in columns.items()}
        for n in numbers
    ]
    about = {"info": {"features": {"label": {"names": NAMES, "_type": "ClassLabel"}}}}
    table = pyarrow.Table.from_pylist(records).replace_schema_metadata({"huggingface": json.dumps(about)})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path, row_group_size=4)


def write_tar(path, members):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def in_class_folders(top=""):
    return {f"{top}{split}/{NAMES[n % 3]}/{n}.jpg": photo(n) for split, numbers in SPLITS.items() for n in numbers}


def parquet_shards():
    write_parquet("set/data/train-00000-of-00002.parquet", range(9))
    write_parquet("set/data/train-00001-of-00002.parquet", range(9, 18))
    write_parquet("set/data/test-00000-of-00001.parquet", SPLITS["test"])
    return "set"


def a_zip():
    write_zip("set.zip", in_class_folders("packed/") | {"__MACOSX/packed/._a.jpg": b""})
    return "set.zip"


def a_tar():
    write_tar("set.tar", in_class_folders("./"))
    return "set.tar"


def tar_shards():
    for name, numbers in {"train-0": range(9), "train-1": range(9, 18), "test-0": SPLITS["test"]}.items():
        members = {f"{at}.jpg": photo(n) for at, n in enumerate(numbers)}
        write_tar(f"set/{name}.tar", members | {f"{at}.cls": NAMES[n % 3].encode() for at, n in enumerate(numbers)})
    return "set"


def arrays():
    images = {f"x_{split}": np.stack([grey(n) for n in numbers]) for split, numbers in SPLITS.items()}
    labels = {f"y_{split}": np.array([NAMES[n % 3] for n in numbers]) for split, numbers in SPLITS.items()}
    np.savez_compressed("set.npz", **images, **labels)
    return "set.npz"


def pixel_rows(pixels):
    usage = {"train": "Training", "test": "PrivateTest"}
    records = [
        {"emotion": NAMES[n % 3], **pixels(grey(n).ravel()), "Usage": usage[split]}
        for split, numbers in SPLITS.items()
        for n in numbers
    ]
    pandas.DataFrame(records).to_csv("set.csv", index=False)
    return "set.csv"


def pixels_in_a_cell():
    return pixel_rows(lambda values: {"pixels": " ".join(map(str, values))})


def pixels_in_columns():
    return pixel_rows(lambda values: {f"pixel{at}": value for at, value in enumerate(values)})


KINDS = [parquet_shards, a_zip, a_tar, tar_shards, arrays, pixels_in_a_cell, pixels_in_columns]


def connected(root):
    data = FolderDataModule(root, val_fraction=0, can_flip=False)
    data.connect(ModelNeeds(Preprocess((16, 16))))
    return data


def content(data):
    """Each image's pixels, with its class and its split."""
    batch = next(plain_batches(data.prepared, np.arange(len(data.prepared.samples)), 10_000))
    pixels = [image.numpy().tobytes() for image in batch.images]
    return sorted(
        zip(pixels, (sample.labels for sample in data.prepared.samples), data.prepared.inventory.splits, strict=True)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_container_gives_the_pixels_labels_and_splits_of_the_folders(kind):
    for name, jpeg in in_class_folders("folders/").items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if kind in (arrays, pixels_in_a_cell, pixels_in_columns):
            save(Image.fromarray(grey(int(Path(name).stem))), Path(name).with_suffix(".png"))
        else:
            Path(name).write_bytes(jpeg)
    assert content(connected(kind())) == content(connected("folders"))


@pytest.mark.parametrize("kind", [parquet_shards, a_zip, tar_shards, arrays, pixels_in_a_cell])
def test_every_command_takes_a_container_and_leaves_it_alone(kind, jobs_in_process):
    root = kind()
    keys, before = ["data=folder", f"data.root={root}"], sorted(Path().glob("set*/**/*"))
    run = train(*keys, "data.num_workers=2", "data.cache=none")
    cli("train", f"resume={run}", "trainer.max_epochs=2", "data.cache=disk", "data.num_workers=0")
    cli("evaluate", f"checkpoint={run}", "run_dir=scored")
    cli("predict", f"checkpoint={run}", f"input={root}")
    tested = column(run / "predictions/test.csv", "label")
    assert (len(tested), column("scored/predictions/test.csv", "label")) == (6, tested)
    assert tested.items() <= column("predictions.csv", "label").items()
    assert len(rows("predictions.csv")) == 24
    assert metrics(train(*keys, "data.folds=2", command="crossval"))["oof"]["count"] == 18
    cli("check", *keys, "data.image_size=8", "run_dir=checked")
    assert "data:image/jpeg" in Path("checked/report.html").read_text("utf-8")
    assert sorted(Path().glob("set*/**/*")) == before


def test_the_report_shows_pictures_from_a_container():
    page = (train("data=folder", f"data.root={parquet_shards()}", report=True) / "report.html").read_text("utf-8")
    assert page.count("data:image/jpeg") > 16


def test_one_shard_brings_its_set_and_its_columns():
    for shard, numbers in enumerate((range(9), range(9, 18))):
        write_parquet(
            f"train-0000{shard}-of-00002-ab{shard}.parquet",
            numbers,
            patient=lambda n: f"p{n // 3}",
            size=lambda n: n % 2,
        )
    keys = ["data=csv", "data.table=train-00000-of-00002-ab0.parquet"]
    run = train(*keys)
    assert (len(rows(run / "split.csv")), metrics(run)["classes"]) == (18, sorted(NAMES))
    assert "6 groups" in log_of(run)
    assert metrics(train(*keys, "data.label_column=size"))["classes"] == ["0", "1"]


def test_a_table_and_its_images_may_be_in_archives():
    table = "id,label\n" + "".join(f"{n},{NAMES[n % 3]}\n" for n in range(12))
    write_zip("download.zip", {"train.csv": table} | {f"images/{n}.jpg": photo(n) for n in range(12)})
    command = refused("data=folder", "data.root=download.zip").split("This will probably work:")[1].split()[2:]
    assert metrics(train(*command))["classes"] == sorted(NAMES)
    write("train.csv", table)
    assert len(rows(train("data=csv", "data.table=train.csv", "data.images=download.zip") / "split.csv")) == 12


def test_the_cache_notices_a_container_that_was_written_again():
    before = content(connected(a_zip()))
    write_zip("set.zip", in_class_folders() | {"train/rust/0.jpg": photo(99)})
    assert len(set(before) - set(content(connected("set.zip")))) == 1


def test_a_damaged_picture_is_named_and_can_be_skipped():
    write_zip("set.zip", in_class_folders() | {"train/rust/cut.jpg": photo(0)[:300]})
    assert "set.zip/train/rust/cut.jpg" in refused("data=folder", "data.root=set.zip").replace("\\", "/")
    run = train("data=folder", "data.root=set.zip", "data.on_bad_image=skip")
    assert list(column(run / "skipped.csv", "reason")) == ["train/rust/cut.jpg"]


def test_limits_are_refused_from_the_index(monkeypatch):
    monkeypatch.setattr(zipfile.ZipFile, "read", None)
    with monkeypatch.context() as patch:
        patch.setattr(spec, "MAX_IMAGES", 5)
        for kind in (a_zip, a_tar, parquet_shards):
            assert "over 5 images" in refused("data=folder", f"data.root={kind()}")
    monkeypatch.setattr(container, "MAX_MEMBER_BYTES", 100)
    assert "unpacks to" in refused("data=folder", f"data.root={a_zip()}")


class Unpickled:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_other_files_are_refused_with_their_true_cause():
    np.savez("objects.npz", x=np.array([Unpickled()]))
    np.savez("vectors.npz", x=np.zeros((9, 5)))
    shutil.copy(a_zip(), "cut.zip")
    Path("cut.zip").write_bytes(Path("cut.zip").read_bytes()[:999])
    for name in ("set.tar.gz", "set.h5", "old.xls", "data.bin"):
        Path(name).write_bytes(b"\x89\0\xff" * 9)
    causes = {
        "objects.npz": "could run code",
        "vectors.npz": "N×H×W",
        "cut.zip": "not a whole zip",
        "set.tar.gz": "Unpack",
        "set.h5": ".npz",
        "old.xls": ".xlsx",
    }
    for name, cause in causes.items():
        assert cause in refused("data=folder", f"data.root={name}")
        assert cause in refused("data=csv", f"data.table={name}")
    assert "is no text" in refused("data=csv", "data.table=data.bin")
    assert not Path("ran").exists()


def test_shards_that_could_be_read_in_two_ways_are_refused():
    for version in ("full", "cropped"):
        write_parquet(f"set/{version}/train-0.parquet", range(9))
    assert "versions of one data set" in refused("data=folder", "data.root=set")
    write_parquet("set/full/extra-0.parquet", range(9))
    assert "extra-0.parquet" in refused("data=folder", "data.root=set/full")


def test_one_grey_array_is_one_image(trained):
    np.save("frame.npy", grey(0))
    save(Image.fromarray(grey(0)), "frame.png")
    model = imgcls.load(trained)
    expected = model.predict("frame.png")["p_cat"].tolist()
    assert model.predict(grey(0))["p_cat"].tolist() == expected
    assert model.predict(np.stack([grey(0)] * 2))["p_cat"].tolist() == pytest.approx(expected * 2, abs=1e-5)
    cli("predict", f"checkpoint={trained}", "input=frame.npy", "probabilities=true")
    assert [float(row["p_cat"]) for row in rows("predictions.csv")] == expected


def test_a_submission_follows_the_ids_of_a_table_of_pixels(trained):
    ids = [3, 0, 2, 1]
    pandas.DataFrame([{"id": n} | {f"pixel{at}": v for at, v in enumerate(grey(n).ravel())} for n in ids]).to_csv(
        "test.csv", index=False
    )
    write("sample.csv", "id,cat,dog,owl\n" + "".join(f"{n},0,0,0\n" for n in range(4)))
    cli("predict", f"checkpoint={trained}", "input=test.csv", "like=sample.csv", "probabilities=true")
    expected = imgcls.load(trained).predict([grey(n) for n in range(4)])["p_cat"].tolist()
    assert [float(row["cat"]) for row in rows("predictions.csv")] == pytest.approx(expected, abs=1e-5)
