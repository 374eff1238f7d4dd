"""Masks that only their pixels tell from photos."""

import shutil

import numpy as np
import pytest
from helpers import picture, save, write
from PIL import Image

from imgcls import FolderDataModule


def mask(number):
    """Blank for a sound part."""
    pixels = np.zeros((32, 40), np.uint8)
    pixels[number : number + 9, 5:20] = 255 * (number % 2)
    return Image.fromarray(pixels)


def parts(photo_name, other_name, other=mask):
    """Returns the photos' ids."""
    fields = [{"kind": ["sound", "torn"][number % 2], "n": number} for number in range(8)]
    for each in fields:
        save(picture(each["n"]), f"set/{photo_name.format(**each)}")
        save(other(each["n"]), f"set/{other_name.format(**each)}")
    return {photo_name.format(**each) for each in fields}


def ids(root="set", **keys):
    return {sample.id for sample in FolderDataModule(root, **keys).make_listing().samples}


@pytest.mark.parametrize(
    ("photo", "other"),
    [
        ("{kind}/{n}.jpg", "{kind}/{n}.png"),
        ("{kind}/{n}.png", "{kind}/{n}.bmp"),
        ("{kind}/{n}.JPG", "{kind}/{n}.JPG.png"),
        ("{kind}/{n}.png", "{kind}/{n}_m.png"),
        ("{kind}/{n}.jpg", "{kind}/masks/{n}.png"),
        ("{kind}/{n}.jpg", "{kind}_gt/{n}.png"),
        ("{kind}/{n}.jpg", "ground_truth/{kind}/{n}_mask.png"),
        ("train/{kind}/{n}.jpg", "train/{kind}/{n}.tif"),
    ],
)
def test_masks_are_left_out(photo, other):
    photos = parts(photo, other)
    assert ids() == ids(class_depth=1) == photos
    assert any("8 masks" in finding.detail for finding in FolderDataModule("set").make_listing().findings)


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_so_they_are_in_an_archive(kind):
    photos = parts("{kind}/{n}.jpg", "{kind}/{n}.png")
    assert ids(shutil.make_archive("packed", kind, "set")) == photos


def test_and_in_a_shard_where_they_share_a_label_file():
    photos = parts("{n}.jpg", "{n}.png")
    for number in range(8):
        write(f"set/{number}.cls", str(number % 2))
    assert ids(shutil.make_archive("shard", "tar", "set")) == photos


def test_photos_that_only_share_a_name_stay():
    parts("{kind}/{n}.jpg", "{kind}/{n}.png", lambda number: picture([1, number]))
    assert len(ids()) == 16
    save(mask(1), "set/torn/1.png")
    assert len(ids()) == 15


def test_drawings_that_share_a_name_stay():
    for number in range(4):
        for suffix in ("bmp", "png"):
            save(mask(number), f"set/{'ab'[number % 2]}/{number}.{suffix}")
    assert len(ids()) == 8
