"""Copies may be excluded. Look-alikes are kept on one side of a split, and never excluded."""

import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from helpers import class_folders, cli, column, log_of, rows, save, train
from PIL import Image, ImageDraw

from imgcls.data.copies import look_alikes as duplicates

FOLDER = ["data=folder", "data.root=photos"]


def part(number):
    """One of many parts under a fixed camera. Only its grain and a thin crack are its own."""
    draws, image = np.random.default_rng(number), Image.new("L", (200, 200), 50)
    pen = ImageDraw.Draw(image)
    pen.rounded_rectangle((6, 6, 193, 193), 30, fill=150)
    pen.line((6, 60, 193, 60), fill=60, width=6)
    x, y = draws.integers(30, 140, 2).tolist()
    pen.line((x, y, x + 25, y + 15), fill=110, width=1)
    return Image.fromarray((image + draws.normal(0, 2, (200, 200))).clip(0, 255).astype(np.uint8))


def write_scenes(scenes, frames):
    draws = np.random.default_rng(0)
    for scene in range(scenes):
        still = Image.fromarray(draws.integers(0, 255, (6, 6, 3), np.uint8)).resize((64, 64))
        for frame in range(frames):
            pixels = (still + draws.normal(0, 2, (64, 64, 3))).clip(0, 255).astype(np.uint8)
            save(Image.fromarray(pixels), f"photos/{'ab'[scene % 2]}/{scene}_{frame}.jpg", quality=90)


def findings(run):
    found = defaultdict(list)
    for row in rows(f"{run}/findings.csv"):
        found[row["kind"]].append({row["image_id"], row["other_id"]})
    return found


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_under_a_fixed_camera_only_the_true_copy_is_excluded(suffix):
    for number in range(40):
        split = "train" if number < 30 else "val"
        save(part(number), f"photos/{split}/{'ab'[number % 2]}/{number}.{suffix}", quality=75 + number % 3 * 10)
    save(Image.open(f"photos/train/a/0.{suffix}").resize((160, 160)), "photos/train/a/copy.jpg", quality=90)
    cli("check", *FOLDER, "run_dir=checked")
    found = findings("checked")
    assert found["duplicate"] == [{f"train/a/0.{suffix}", "train/a/copy.jpg"}]
    assert found["alike"]
    assert Path("checked/exclude.txt").read_text().split() == ["train/a/copy.jpg"]


def test_look_alikes_across_the_users_split_are_shown_and_not_excluded():
    class_folders("photos/train")
    class_folders("photos/val", seed=1)
    save(part(0), "photos/train/cat/x.png")
    save(part(1), "photos/val/dog/y.png")
    cli("check", *FOLDER, "run_dir=checked")
    assert set(findings("checked")) == {"alike", "alike_across_splits"}
    assert Path("checked/exclude.txt").read_text() == ""


def test_each_long_scene_stays_on_one_side():
    write_scenes(6, 60)
    sides = defaultdict(set)
    for image_id, split in column(train(*FOLDER) / "split.csv", "split").items():
        sides[image_id.split("_")[0]].add(split)
    assert sorted(map(len, sides.values())) == [1] * 6


def test_scenes_too_large_to_hold_together_get_a_warning():
    write_scenes(2, 60)
    assert "data.group_column" in log_of(train(*FOLDER))


def test_check_does_not_empty_a_class():
    class_folders("photos")
    Path("photos/owl").mkdir()
    shutil.copy("photos/cat/0.png", "photos/owl/only.png")
    cli("check", *FOLDER, "run_dir=checked")
    assert Path("checked/exclude.txt").read_text().split() == ["cat/0.png"]


def test_the_quicker_search_of_a_large_set_still_finds_close_copies(monkeypatch):
    monkeypatch.setattr(duplicates, "_THOROUGH_UP_TO", 50)  # so 2,000 images are searched as a million are
    draws = np.random.default_rng(0)
    pictures = draws.integers(8, 248, (1900, 8, 8, 3)).repeat(4, axis=1).repeat(4, axis=2)
    noisy = pictures[:100] + draws.integers(-5, 6, pictures[:100].shape)
    thumbnails = np.concatenate([pictures, noisy]).astype(np.uint8)
    pairs = duplicates.find_duplicates(thumbnails, np.arange(2000), np.full(2000, 64))
    assert pairs.tolist() == [[at, 1900 + at] for at in range(100)]
