"""A blend and `evaluate` get the report that a run gets."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
from helpers import cli, picture, rows, save, train
from PIL import Image

from imgcls.analysis import plots
from imgcls.config.compose import compose_jobs


def embedded(run, name):
    page = Path(run, "report.html").read_text("utf-8")
    return json.loads(re.search(rf'<script type="application/json" id="{name}">(.*?)</script>', page)[1])


def assert_shows_the_mistakes_of(run, split):
    wrong = {row["image_id"] for row in rows(f"{run}/predictions/{split}.csv") if row["truth"] != row["label"]}
    gallery = embedded(run, "gallery")
    cards = [gallery["cards"][str(row)] for row in gallery["mistakes"]]
    assert wrong >= {card["id"] for card in cards}
    assert len(cards) == len(gallery["heat"]) == min(12, len(wrong)) > 0
    assert all(card["image"].startswith("data:image/jpeg") for card in cards)
    page = Path(run, "report.html").read_text("utf-8")
    assert all(title in page for title in ("Confusion matrix", "Choose a threshold"))
    assert "picked epoch" not in page
    return page


def photos(root, count, seed):
    """A tenth of them have the other class's colour."""
    for number in range(count):
        save(picture([seed, number], number % 2 ^ (number % 20 < 2)), f"{root}/{'ab'[number % 2]}/{number}.png")
    return ["data=folder", f"data.root={root}"]


def test_evaluate_reports_on_a_blend_of_two_sizes_and_a_failed_report_costs_no_result(monkeypatch):
    keys = [*photos("first", 40, 0), "model=small_cnn", "model.widths=[8]", "trainer.max_epochs=4"]
    small, large = (train(*keys, f"data.image_size={side}") for side in (12, 24))
    words = [f"checkpoint=[{small},{large}]", "weights=[1,2]", *photos("new", 60, 1)]
    cli("evaluate", *words, "run_dir=scored", report=True)
    page = assert_shows_the_mistakes_of("scored", "test")
    assert all(text in page for text in ("3×24×24", f"checkpoint=[{small.name},{large.name}]", "weights=[1,2]"))

    monkeypatch.chdir("first")
    cli("report", "run=../scored")
    assert_shows_the_mistakes_of("../scored", "test")
    monkeypatch.chdir("..")
    with monkeypatch.context() as patch:
        patch.setattr(plots, "confusion", None)
        assert "test: accuracy" in cli("evaluate", *words, "run_dir=failed", report=True)
    shutil.rmtree(small)
    cli("report", "run=failed")
    assert embedded("failed", "gallery")["mistakes"]


def test_auto_reports_on_its_blend_and_tells_the_story_of_its_search(jobs_in_process):
    """A class is told by a fine texture, which one model cannot see, and by a place, which the other cannot."""
    draws = np.random.default_rng(0)
    for number in range(360):
        pixels, kind = draws.normal(120, 12, (8, 8, 3)).repeat(8, 0).repeat(8, 1), number % 4
        pixels += kind % 2 * np.resize([40, -40], 64)[:, None]
        pixels[16:32, 16 * (1 + kind // 2) :][:, :16] += 60
        label = (kind + (number % 31 == 0)) % 4
        save(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), f"photos/{'abcd'[label]}/{number}.png")
    recipes = {
        "coarse": "recipe:['model=net_lin','augment=none','optimizer.lr=0.002'],sides:[32],epochs:[5,5]",
        "fine": "recipe:['model=small_cnn','model.widths=[4]','model.global_pool=true','augment=none','optimizer.lr=0.05'],sides:[64],epochs:[6,6]",
        "endless": "recipe:['model=net_lin'],sides:[32],epochs:[1000000,1000000]",
    }
    words = [f"candidates.{name}=null" for name in compose_jobs("auto", [])[0].candidates]
    words += [f"+candidates.{name}={{{recipe}}}" for name, recipe in recipes.items()]
    words += ["data.val_fraction=0.4", "cross_validate=false", "refit=false", "trainer=cpu", "logger=none"]
    cli("auto", "data=folder", "data.root=photos", *words, "run_dir=run")
    assert json.loads(Path("run/blend.json").read_bytes()).keys() == {"coarse_32x32", "fine_64x64"}
    for _ in range(2):
        page = assert_shows_the_mistakes_of("run", "val")
        for text in ("A blend of 2 models won", "blending took the accuracy", "promise: endless.", "auto resume=run"):
            assert text in page
        assert embedded("run", "review")["command"].startswith("imgcls auto ")
        Path("run/report.html").unlink()
        cli("report", "run=run")
