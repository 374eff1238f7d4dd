"""A pixel means one thing, whether a file, an array or a table holds it."""

import io
import tarfile
import tempfile
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pandas
import pytest
from helpers import cli, column, picture, train
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from imgcls import FolderDataModule
from imgcls.config.stored.migration import migrate_config
from imgcls.containers.paths import read_bytes
from imgcls.data.preparing.preprocessing import choose_reading
from imgcls.errors import UserError
from imgcls.images.reader import read_for
from imgcls.spec import Preprocess

pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
pytest.importorskip("tifffile")
LABELS = np.arange(12) % 3
COLOUR = np.stack([np.asarray(picture(n, n % 3, (16, 16))) for n in range(12)])
GREY = COLOUR[..., 0]


def read(root, preprocess=None, **keys):
    """Each image's split, labels and pixels; and the scale, which is measured unless it is given."""
    data = FolderDataModule(root, **keys)
    samples = data.make_listing().samples
    preprocess = preprocess or choose_reading(Preprocess((16, 16)), samples, data.options)
    return [
        (each.split or "train", each.labels, read_for(each.path, preprocess).pixels) for each in samples
    ], preprocess


def pixels_of(root, preprocess=None, **keys):
    return np.stack([pixels for *_, pixels in read(root, preprocess, **keys)[0]])


def as_arrays(images, name="set.npz"):
    np.savez(name, x=images, y=LABELS[: len(images)])
    return name


def as_table(images, name="set.csv"):
    table = pandas.DataFrame(images.reshape(len(images), -1)).add_prefix("pixel")
    table.assign(label=LABELS[: len(images)]).to_csv(name, index=False)
    return name


def write_everywhere(root, images, labels, splits):
    files = {
        f"{split}/{label}/{at}.png": cv2.imencode(".png", image[..., ::-1])[1].tobytes()
        for at, (image, label, split) in enumerate(zip(images, labels, splits, strict=True))
    }
    with zipfile.ZipFile(root / "set.zip", "w") as zipped, tarfile.open(root / "set.tar", "w") as tar:
        for name, content in files.items():
            zipped.writestr(name, content)
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
        zipped.extractall(root / "folder")
    (root / "parquet").mkdir()
    arrays = {}
    for split in set(splits):
        own = np.flatnonzero(np.array(splits) == split)
        columns = {"image": [list(files.values())[at] for at in own], "label": labels[own]}
        parquet.write_table(pyarrow.table(columns), root / f"parquet/{split}.parquet")
        arrays |= {f"{split}_images": images[own], f"{split}_labels": labels[own]}
    np.savez(root / "set.npz", **arrays)
    return [root / name for name in ("folder", "set.zip", "set.tar", "parquet", "set.npz")]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@settings(max_examples=10)
@given(
    seed=st.integers(0, 2**32 - 1),
    channels=st.sampled_from([1, 3]),
    bits=st.sampled_from([1, 5, 8, 12, 16]),
    held_out=st.sampled_from([("val",), ("test",), ("val", "test")]),
)
def test_every_container_gives_the_same_labels_splits_and_pixels(dtype, seed, channels, bits, held_out):
    random = np.random.default_rng(seed)
    splits = ["train"] * 6 + [split for split in held_out for _ in range(3)]
    labels = np.array(["ash", "elm", "oak"])[np.arange(len(splits)) % 3]
    white = min(2**bits - 1, np.iinfo(dtype).max)
    brightest = random.integers(1, white + 1, (len(splits), 1, 1, 1))  # so a split has a maximum of its own
    blocks = random.integers(0, brightest + 1, (len(splits), *random.integers(2, 5, 2), channels))
    images = blocks.repeat(5, axis=1).repeat(5, axis=2).astype(dtype)
    with tempfile.TemporaryDirectory() as folder:
        first, *others = (
            sorted((split, names, pixels.shape, pixels.tobytes()) for split, names, pixels in read(root)[0])
            for root in write_everywhere(Path(folder), images, labels, splits)
        )
    assert [each[:2] for each in first] == sorted(zip(splits, ((str(name),) for name in labels), strict=True))
    assert all(other == first for other in others)


@pytest.mark.parametrize("write", [as_arrays, as_table])
@pytest.mark.parametrize(("white", "dim"), [(900, 200), (900, 1), (255, 1), (3.5, 0.9)])
def test_a_picture_is_the_same_beside_brighter_ones_and_alone(write, white, dim):
    images = GREY / GREY.max(axis=(1, 2), keepdims=True) * np.where(LABELS, white, dim)[:, None, None]
    images = images.round().astype(np.int16) if isinstance(white, int) else images
    together, preprocess = read(write(images))
    assert preprocess.value_range
    assert np.array_equal(pixels_of(write(images[:1]), preprocess)[0], together[0][2])
    assert together[0][2].max() < together[1][2].max() / 2


def test_a_hot_pixel_does_not_part_the_scales_of_the_splits():
    images = GREY / 1000
    hot = images.copy()
    hot[0, 0, 0] = 7
    np.savez("set.npz", x_train=hot, y_train=LABELS, x_test=images, y_test=LABELS)
    pixels = pixels_of("set.npz")
    assert np.array_equal(pixels[1:12], pixels[13:])
    assert pixels[1:].max() > 200


@pytest.mark.parametrize("stored", [COLOUR.astype(int), COLOUR.astype(np.float32), COLOUR / 255])
def test_8_bit_pictures_in_a_wider_type_keep_their_pixels(stored):
    """Also for a model that stores no scale, as one that learned from 8-bit files does."""
    assert np.array_equal(pixels_of(as_arrays(stored)), COLOUR)
    assert np.array_equal(pixels_of("set.npz", Preprocess((16, 16))), COLOUR)
    assert np.array_equal(pixels_of(as_table(COLOUR // 8)), COLOUR // 8)
    assert np.array_equal(pixels_of(as_arrays(COLOUR // 8 / 255, "dim.npz")), COLOUR // 8)


def test_stored_runs_know_an_array_by_the_same_bytes():
    for stored in (GREY, GREY.astype(int), GREY / 255):
        assert read_bytes(f"{as_arrays(stored, f'{stored.dtype}.npz')}/x/0") == b"P5\n16 16\n255\n" + GREY[0].tobytes()


@pytest.mark.parametrize(("trained", "given"), [(GREY / 255, GREY * (GREY > 100)), (GREY.astype(int), GREY / 255)])
def test_values_in_other_units_than_the_scale_are_reported(trained, given):
    preprocess, losses = read(as_arrays(trained))[1], []
    read_for(f"{as_arrays(given.astype(float), 'other.npz')}/x/0", preprocess, on_loss=losses.append)
    assert "data.value_range" in losses[0]


@pytest.mark.parametrize(
    "stored",
    [
        COLOUR.transpose(1, 2, 3, 0),
        COLOUR.transpose(0, 3, 1, 2),
        COLOUR.reshape(12, -1),
        COLOUR.transpose(0, 3, 1, 2).reshape(12, -1),
    ],
)
def test_arrays_in_other_shapes(stored):
    np.savez("set.npz", X=stored, y=LABELS[:, None])
    assert np.array_equal(pixels_of("set.npz"), COLOUR)


def test_the_pictures_decide_between_planes_and_interleaved_colours():
    assert np.array_equal(pixels_of(as_table(COLOUR.transpose(0, 3, 1, 2))), COLOUR)
    assert np.array_equal(pixels_of(as_table(COLOUR, "other.csv")), COLOUR)


def test_pixel_columns_go_by_their_numbers():
    pandas.read_csv(as_table(GREY)).sort_index(axis=1).to_csv("sorted.csv", index=False)
    assert np.array_equal(pixels_of("sorted.csv")[..., 0], GREY)


NOISE = np.random.default_rng(0).integers(0, 256, (12, 16, 16, 3))


@pytest.mark.parametrize("images", [NOISE, NOISE[:, :, :1, :1] + np.zeros_like(NOISE)], ids=["noise", "grey stripes"])
def test_an_order_that_the_pictures_do_not_show_is_asked_for(images):
    with pytest.raises(UserError, match=r"data\.pixel_order=planes"):
        read(as_table(images))
    assert np.array_equal(pixels_of("set.csv", pixel_order="interleaved"), images)
    assert np.array_equal(pixels_of(as_table(images.transpose(0, 3, 1, 2), "other.csv"), pixel_order="planes"), images)


def test_the_checkpoint_remembers_the_order_and_the_scale():
    run = train("data=csv", f"data.table={as_table(NOISE.transpose(0, 3, 1, 2))}", "data.pixel_order=planes")
    cli("predict", f"checkpoint={run}", "input=set.csv", "probabilities=true", "output=rows.csv")
    cli("predict", f"checkpoint={run}", f"input={as_arrays(NOISE.astype(np.uint8))}", "probabilities=true")
    assert list(column("rows.csv", "p_0").values()) == list(column("predictions.csv", "p_0").values())


def test_a_run_from_before_the_key_goes_on_with_interleaved_colours():
    for stored, order in (({}, "interleaved"), ({"pixel_order": None}, None)):
        cfg = OmegaConf.create({"data": {"group_duplicates": True} | stored, "record": {}})
        migrate_config(cfg, 3)
        assert cfg.data.pixel_order == order
