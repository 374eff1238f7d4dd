"""Shots of one object stay in one split, and a score says what it rests on."""

import random
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    class_folders,
    cli,
    column,
    log_of,
    loose_images,
    metrics,
    picture,
    refused,
    rows,
    save,
    train,
    write,
)
from PIL import Image

from imgcls import CsvDataModule, FolderDataModule
from imgcls.data.copies import second_shots
from imgcls.data.preparing.preparation import survey
from imgcls.images.sketches import sketch
from imgcls.spec import Preprocess
from imgcls.tasks.interface import ModelNeeds

pytestmark = pytest.mark.usefixtures("blank_plots")


def scene(seed):
    """Blotches in three colours of its own."""
    draws = np.random.default_rng(seed)
    blotches = draws.integers(30, 226, (3, 3), np.uint8)[draws.integers(0, 3, (6, 6))]
    return Image.fromarray(blotches).resize((96, 96), Image.Resampling.BICUBIC)


def shot(seed, number):
    """In other light, cropped and turned."""
    draws = np.random.default_rng([7, seed, number])
    left, top = draws.integers(10, 22, 2)
    view = scene(seed).rotate(draws.uniform(-8, 8), Image.Resampling.BILINEAR).crop((left, top, left + 64, top + 64))
    return Image.fromarray((np.asarray(view) * draws.uniform(0.96, 1.04)).astype(np.uint8))


def objects(root, seeds=range(24), shots=range(4)):
    """The names say nothing. Returns each id's object."""
    found = {}
    for seed in seeds:
        for number in shots:
            name = f"{'ab'[seed % 2]}/{random.Random(f'{seed} {number}').getrandbits(40)}.jpg"
            save(shot(seed, number), Path(root, name), quality=90)
            found[name] = seed
    return found


def listed(data, size=8):
    return survey(data, ModelNeeds(Preprocess((size, size))))


def parted(inventory, object_of):
    sides = {}
    for sample, split in zip(inventory.samples, inventory.splits, strict=True):
        sides.setdefault(object_of(sample.id), set()).add(split)
    assert "val" in inventory.splits
    return sum(len(splits) > 1 for splits in sides.values())


def groups(inventory):
    first = {}
    in_order = sorted(zip((sample.id for sample in inventory.samples), inventory.groups, strict=True))
    return {image_id: first.setdefault(group, image_id) for image_id, group in in_order}


def folder(root):
    return ["data=folder", f"data.root={root}"]


def test_no_drawn_split_or_fold_parts_the_shots_of_an_object():
    object_of = objects("photos").get
    for keys in ({}, {"split_seed": 1}, {"fold": 0}, {"fold": 3}):
        assert parted(listed(FolderDataModule("photos", **keys)), object_of) == 0
    assert parted(listed(FolderDataModule("photos", group_shots=False)), object_of) > 8


@pytest.mark.parametrize(
    "keys", [{"label_column": "weight"}, {"label_column": ["p", "q"]}, {"targets": ["weight", "p"]}]
)
def test_every_task_has_them(keys):
    object_of = objects("photos")
    lines = [
        f"{name},{seed + random.Random(name).random():.2f},{seed % 2},{seed // 2 % 2}"
        for name, seed in object_of.items()
    ]
    write("photos/t.csv", "\n".join(["image,weight,p,q", *lines]))
    assert parted(listed(CsvDataModule("photos/t.csv", **keys)), object_of.get) == 0


def test_the_groups_depend_on_neither_the_model_nor_the_order_nor_the_test_images():
    lines = [f"{name},{name[0]},train" for name in objects("photos")]
    write("photos/t.csv", "\n".join(["image,label,split", *lines]))
    first = groups(listed(CsvDataModule("photos/t.csv")))
    assert groups(listed(CsvDataModule("photos/t.csv", channels=1, resize="crop"), size=48)) == first
    lines += [f"{name},{name[0]},test" for name in objects("photos", range(10, 40), [5])]
    write("photos/u.csv", "\n".join(["image,label,split", *reversed(lines)]))
    assert first.items() <= groups(listed(CsvDataModule("photos/u.csv"))).items()


def test_classes_that_merely_differ_in_colour_are_no_groups():
    assert len(set(listed(FolderDataModule(class_folders("photos", "abcde", each=8))).groups)) > 36


def test_the_search_in_blocks_finds_nearly_all_that_the_whole_search_does(monkeypatch):
    shots = [shot(seed, number).resize((32, 32), Image.Resampling.BOX) for seed in range(300) for number in range(2)]
    sketches, classes = sketch(np.stack(shots)), np.arange(600) // 2 % 2

    def found():
        return sum(one // 2 == other // 2 for one, other in second_shots.find_second_shots(sketches, classes).pairs)

    whole = found()
    monkeypatch.setattr(second_shots, "_ALL_PAIRS_UP_TO", 0)
    monkeypatch.setattr(second_shots, "_BLOCK", 100)
    assert found() > 0.95 * whole > 250


@pytest.mark.parametrize("name", ["{label}/clip_{seed}/{number}.png", "{label}/patient{seed}_slice{number}.png"])
@pytest.mark.parametrize("is_borne_out", [True, False])
def test_groups_in_paths_count_where_the_pictures_bear_them_out(name, is_borne_out):
    object_of = {}
    for seed in range(10):
        for number in range(30):  # so many hide each other from the search by pictures alone
            object_of[path := name.format(label="ab"[seed % 2], seed=seed, number=number)] = seed
            save(shot(seed if is_borne_out else 100 * seed + number, number), Path("photos", path))
    assert parted(listed(FolderDataModule("photos")), object_of.get) == (0 if is_borne_out else 10)


def test_group_pattern_says_it_outright():
    for number in range(40):
        save(picture(number), f"photos/{'ab'[number % 2]}/{number}_patient{number // 4}.png")
    run = train(*folder("photos"), r"data.group_pattern=patient(\d+)")
    splits = column(run / "split.csv", "split")
    assert len({(name.partition("_")[2], split) for name, split in splits.items()}) == 10
    assert "matches none of the ids" in refused(*folder("photos"), r"data.group_pattern=mouse(\d+)")
    assert "no regular expression" in refused(*folder("photos"), "data.group_pattern=(")


def houses(pictures_tell=False):
    lines = ["image,price,rooms,area,house,dear"]
    for number in range(160):
        draws = random.Random(house := number // 4)
        area, rooms, luck = draws.randrange(50, 250), draws.randrange(1, 5), draws.randrange(100)
        save(picture(number, luck // 50 if pictures_tell else 0), f"{number}.png")
        price = 100 * (luck // 50) + luck / 10 if pictures_tell else area * 1000 + luck * 300
        lines.append(f"{number}.png,{price},{rooms},{area},h{house},{area // 40}")
    write("t.csv", "\n".join(lines))
    return ["data=csv", "data.table=t.csv", "data.label_column=price", "data.task=regression"]


def test_a_column_that_repeats_with_one_label_is_found_and_the_columns_alone_are_scored(jobs_in_process):
    run = train(*houses(), "data.input_columns=[area,rooms]", report=True)
    assert len({(int(name[:-4]) // 4, split) for name, split in column(run / "split.csv", "split").items()}) == 40
    val = metrics(run)["val"]
    assert val["columns_alone"]["mae"] < val["mae"] / 2
    for text in (log_of(run), (run / "report.html").read_text("utf-8")):
        assert "whose images share a value of house" in text
        assert "the pictures add nothing" in text

    keys = ["data.input_columns=[area]", "data.folds=2", "trainer.max_epochs=8", "optimizer.lr=0.003"]
    run = train(*houses(pictures_tell=True), *keys, command="crossval")
    assert metrics(run)["oof"]["columns_alone"]["mae"] > 30  # so no fold's trees had its houses
    assert "The columns alone" in log_of(run)
    assert "add nothing" not in log_of(run)


def test_a_column_that_names_the_classes_again_is_no_group():
    class_folders("photos", "abcdef")
    lines = [f"{label}/{number}.png,{label},{label.upper()}" for label in "abcdef" for number in range(6)]
    write("photos/t.csv", "\n".join(["image,label,code", *lines]))
    assert not any(each.series for each in CsvDataModule("photos/t.csv", label_column="label").make_listing().samples)


def test_a_split_of_the_users_own_is_kept_and_judged():
    objects("photos/train")
    old, new = objects("photos/test", range(12), [8]), objects("photos/test", range(50, 70), [0])
    run = train(*folder("photos"), "data.val_fraction=0", report=True)
    assert (metrics(run)["test"]["count"], len(rows(run / "split.csv"))) == (32, 128)
    flagged = {name.removeprefix("test/") for name in column(run / "second_shots.csv", "in_training")}
    assert old.keys() <= flagged
    assert len(flagged & new.keys()) < 5

    others = [row for row in rows(run / "predictions/test.csv") if row["image_id"][5:] not in flagged]
    accuracy = np.mean([row["truth"] == row["label"] for row in others])
    assert metrics(run)["test"]["without_second_shots"]["accuracy"] == pytest.approx(accuracy)
    for text in (log_of(run), (run / "report.html").read_text("utf-8")):
        assert f"On the other {len(others)}, the score is accuracy {accuracy:.4f}" in text
    for number, keys in enumerate([[], folder("photos/test")]):
        cli("evaluate", f"checkpoint={run}", *keys, f"run_dir=scored{number}")
        assert metrics(f"scored{number}")["test"]["without_second_shots"]["count"] == len(others)

    cli("check", *folder("photos"), "run_dir=check")
    page = Path("check/report.html").read_text("utf-8")
    assert "Kept in one split" in page
    assert "Second shots across the split" in page


def video(root, seed, frames, step):
    draws, still = np.random.default_rng(seed), np.asarray(scene(seed), float)
    for number in range(frames):
        frame = np.roll(still, round(step * number), 1) + draws.normal(0, 2, still.shape)
        save(Image.fromarray(frame.clip(0, 255).astype(np.uint8)), Path(root, f"{seed * 1000 + number}.png"))


@pytest.mark.parametrize("step", [0, 1])
def test_one_video_for_each_class_gives_no_fair_score(step):
    for seed, label in enumerate("abc"):
        video(f"frames/{label}", seed, 60, step)
    run = train(*folder("frames"), report=True)
    assert "val: no fair score" in log_of(run)
    assert "No fair score" in (run / "report.html").read_text("utf-8")
    assert all(own["count"] for own in metrics(run)["val"]["per_class"].values())  # no group swallowed its class


@pytest.mark.parametrize("camera", ["bursts", "fixed"])
def test_similar_images_that_were_saved_again_are_still_known(camera):
    draws = np.random.default_rng(0)
    for number in range(96):
        ground, noise = (scene(number // 8), 2) if camera == "bursts" else (scene(0), 12)
        pixels = (np.asarray(ground) + draws.normal(0, noise, (96, 96, 1))).clip(0, 255).astype(np.uint8)
        save(Image.fromarray(pixels), f"first/{'ab'[number // 48]}/{number}.png")
        save(Image.fromarray(pixels), f"again/{'ab'[number // 48]}/{number}.jpg", quality=75)
    run = train(*folder("first"), "data.val_fraction=0")
    assert "learned from all 96" in cli("evaluate", f"checkpoint={run}", *folder("again"), status=2)
    for number in range(4):
        save(scene(100 + number), f"again/a/new{number}.jpg")
    assert "so small a rest is no fair sample" in cli("evaluate", f"checkpoint={run}", *folder("again"))


def test_a_guess_at_two_groups_does_not_stop_a_run():
    loose_images("images", [f"{number}.png" for number in range(20)])
    write("t.csv", "id,size\n" + "".join(f"{number},{number + 0.5}\n" for number in range(20)))
    assert metrics(train("data=csv", "data.table=t.csv", "data.images=images"))["val"]["count"] == 4
