"""More than three bands."""

from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from helpers import cli, log_of, metrics, refused, train, weights
from pets import assert_one_answer

import imgcls

tifffile = pytest.importorskip("tifffile")
DATA = ["data=folder", "data.root=scenes", "data.bands=all"]


def write_scenes(count=160, bands=13):
    """The class shows only in band 11, whose values are a thousandth of the others'."""
    random = np.random.default_rng(0)
    for number in range(count):
        scene = random.integers(2000, 30000, (4, 4, bands)).repeat(8, axis=0).repeat(8, axis=1)
        scene[..., 10] = random.integers(10, 20, (32, 32)) + 8 * (number % 2)
        (folder := Path("scenes", ["dry", "wet"][number % 2])).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(
            folder / f"{number}.tif", scene.astype(np.uint16), photometric="minisblack", planarconfig="contig"
        )


def test_a_class_in_one_faint_band_of_thirteen():
    write_scenes()
    run = train(*DATA, "model=small_cnn", "data.image_size=12", "trainer.max_epochs=4", "augment=strong", report=True)
    assert metrics(run)["val"]["accuracy"] >= 0.95
    assert "show band 1 as red, 2 as green and 3 as blue" in (run / "report.html").read_text("utf-8")
    files = sorted(Path("scenes").glob("*/1?.tif"))
    answers = assert_one_answer(run, files)
    assert imgcls.load(run).predict(tifffile.imread(files[0]))["p_wet"][0] == pytest.approx(
        float(answers[0]["p_wet"]), abs=1e-5
    )
    cli("train", f"resume={run}", "trainer.max_epochs=5")
    cli("evaluate", f"checkpoint={run}")
    assert "duplicate" not in cli("check", *DATA)


def test_the_stem_starts_from_its_rgb_filters_and_trains():
    write_scenes(count=20)
    torch.save(pretrained := timm.create_model("resnet18").state_dict(), "rgb.pth")
    run = train(*DATA, "model=resnet18", "model.pretrained=rgb.pth", "data.image_size=32", "optimizer.lr=1e-6")
    stem, start = weights(run)["classifier.net.conv1.weight"], pretrained["conv1.weight"] * 3 / 13
    torch.testing.assert_close(stem[:, 3:6], start, rtol=0, atol=1e-4)
    assert not torch.equal(stem[:, :3], stem[:, 3:6])
    assert "13×32×32" in log_of(run)


def test_files_with_other_counts_of_bands_are_refused():
    write_scenes(count=20)
    write_scenes(count=1, bands=12)
    assert "dry/0.tif has 12" in refused(*DATA)
