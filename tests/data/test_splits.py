import random
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from helpers import class_folders, cli, column, rows, save, train
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from imgcls.data.options import DataOptions
from imgcls.data.preparing.splits import assign_splits
from imgcls.data.samples import Listing, Sample

FOLDER = ["data=folder", "data.root=photos"]
labelled_groups = st.lists(st.tuples(st.sampled_from("abcd"), st.integers(0, 30)), min_size=2, max_size=80)


def split(items, **options):
    samples = [Sample(str(number), "", (label,)) for number, (label, _) in items]
    parts = assign_splits(samples, [group for _, (_, group) in items], Listing(samples), DataOptions(**options))
    return {number: part for (number, _), part in zip(items, parts, strict=True)}


@given(labelled_groups, st.integers(0, 99), st.sampled_from([None, 0, 2]))
def test_splits_keep_groups_whole_whatever_the_order(pairs, seed, fold):
    items = list(enumerate(pairs))
    parts = split(items, split_seed=seed, fold=fold)
    assert parts == split(random.Random(seed).sample(items, len(items)), split_seed=seed, fold=fold)
    by_group = defaultdict(set)
    for number, (_, group) in items:
        by_group[group].add(parts[number])
    assert all(sides in ({"train"}, {"val"}) for sides in by_group.values())


@given(labelled_groups, st.integers(2, 6))
def test_folds_partition_the_samples(pairs, folds):
    parts = [split(list(enumerate(pairs)), folds=folds, fold=fold) for fold in range(folds)]
    assert all([part[number] for part in parts].count("val") == 1 for number in range(len(pairs)))


def textured(seed):
    grain = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return Image.fromarray(grain).resize((160, 120), Image.Resampling.BICUBIC)


def test_copies_are_found_and_never_parted():
    changes = [lambda image: image, lambda image: image.resize((100, 75)), ImageOps.mirror]
    for number in range(18):
        save(textured(number), f"photos/{'ab'[number % 2]}/{number}.png")
    copies = {f"a/copy{number}.jpg": f"{'ab'[number % 2]}/{number}.png" for number in range(9)}
    for number, name in enumerate(copies):
        save(changes[number % 3](textured(number)), f"photos/{name}", quality=70)

    cli("check", *FOLDER, "run_dir=checked")
    found = defaultdict(set)
    for row in rows("checked/findings.csv"):
        found[row["kind"]].add(frozenset((row["image_id"], row["other_id"])))
    assert found["duplicate"] == set(map(frozenset, copies.items()))
    assert found["conflicting_labels"] == {frozenset(pair) for pair in copies.items() if pair[1].startswith("b")}
    assert len(Path("checked/exclude.txt").read_text().split()) == 5 + 2 * 4
    for keys in (["data.val_fraction=0.5"], ["data.fold=1"]):
        splits = column(train(*FOLDER, *keys) / "split.csv", "split")
        assert all(splits[copy] == splits[original] for copy, original in copies.items())


def test_like_objects_on_one_background_are_not_copies():
    for number in range(40):
        draws, image = random.Random(number), Image.new("RGB", (256, 128), "white")
        pen = ImageDraw.Draw(image)
        pen.ellipse((30, 25, 226, 103), "green")
        x, y = 50 + 15 * (number % 10), 38 + 12 * (number // 10)
        pen.ellipse((x, y, x + 12, y + 12), (draws.randint(200, 255), 180, 0))
        save(image, f"photos/{'ab'[number % 2]}/{number}.png")
    assert "Nothing is wrong" in cli("check", *FOLDER)


def test_a_leak_in_the_users_split_is_withheld_and_counted():
    class_folders("photos/train")
    class_folders("photos/val", seed=1)
    save(textured(0), "photos/train/cat/x.png")
    save(textured(0).resize((120, 90)), "photos/val/cat/y.jpg")
    run = train(*FOLDER)
    assert list(column(run / "skipped.csv", "reason")) == ["train/cat/x.png"]
    assert column(run / "split.csv", "split")["val/cat/y.jpg"] == "val"
    cli("check", *FOLDER, "run_dir=checked")
    assert {"leak", "duplicate"} == {row["kind"] for row in rows("checked/findings.csv")}
    assert Path("checked/exclude.txt").read_text() == "train/cat/x.png\n"


def test_check_names_the_key_for_imbalance():
    class_folders("photos", ("cat",), each=30)
    class_folders("photos", ("dog",), each=3, seed=1)
    assert "data.balance=true" in cli("check", *FOLDER, "augment=kaggle", "data.image_size=32")


@pytest.mark.parametrize("augment", ["light", "strong", "kaggle"])
def test_each_image_of_a_batch_gets_its_own_draw(augment):
    import torch

    from imgcls.config.compose import compose_jobs
    from imgcls.config.targets import instantiate

    (cfg,) = compose_jobs("train", [f"augment={augment}", "data.image_size=[24,32]"])
    augmentation, same = instantiate(cfg.augment, "augment"), np.stack([np.asarray(textured(0))] * 6)
    first, again, other = (augmentation.per_image(same, (24, 32), (seed,)) for seed in (0, 0, 1))
    assert (first == again).all()
    assert augment != "kaggle" or (first != other).any()
    images = augmentation.per_batch(torch.from_numpy(first).permute(0, 3, 1, 2), (24, 32))
    assert images.shape == (6, 3, 24, 32)
    assert len(images.unique(dim=0)) == 6
    assert augment == "kaggle" or not augmentation.flips  # the default data is the digits
