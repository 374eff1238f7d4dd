import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import class_folders, cli, log_of, loose_images, metrics, picture, rows, save, train, write
from PIL import Image

from imgcls.analysis.heatmaps import grad_cam
from imgcls.models.classifier import Classifier, Network
from imgcls.spec import DataSpec, Preprocess

FOLDER = ["data=folder", "data.root=photos"]
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def page_of(run):
    return (run / "report.html").read_text(encoding="utf-8")


@pytest.mark.skipif(not BROWSER, reason="there is no Chromium on PATH")
def test_a_click_on_a_confusion_cell_shows_its_images():
    from playwright.sync_api import sync_playwright

    classes = ("猫", "<b>dog")
    class_folders("photos/train", classes, each=12)
    class_folders("photos/val", classes, each=3, seed=1)
    for name in "xy":
        save(picture(ord(name), colour=1), f"photos/val/猫/{name}.png")
    run = train(*FOLDER, "trainer.max_epochs=5", "optimizer.lr=0.01", report=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=QUIET)
        page, complaints, requests = browser.new_page(viewport={"width": 375, "height": 700}), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((run / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

        page.locator(".matrix button.wrong").click()
        assert page.locator("dialog h3").inner_text() == "Truth 猫, predicted <b>dog (2)"
        assert sorted(page.locator("dialog b").all_inner_texts()) == ["val/猫/x.png", "val/猫/y.png"]
        shown = Image.open(
            io.BytesIO(base64.b64decode(page.locator("dialog img").first.get_attribute("src").split(",")[1]))
        )
        assert np.asarray(shown).mean(axis=(0, 1)).argmax() == 1  # green, as the dogs are
        page.keyboard.press("Escape")

        page.get_by_role("button", name="recall").click()
        assert page.locator(".sortable tbody td:first-child").all_inner_texts() == ["猫", "<b>dog"]
        browser.close()
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [(run / "report.html").as_uri()]


@pytest.mark.parametrize(
    ("header", "labels", "view"),
    [("a,b", ["1,1", "0,1", "1,0"], "wrongly given"), ("y", ["0.5", "2.5", "9.5"], "Prediction against truth")],
)
def test_other_tasks_get_their_own_views(header, labels, view):
    loose_images("images", [f"i{number}.png" for number in range(24)])
    write("t.csv", f"id,{header}\n" + "".join(f"i{number},{labels[number % 3]}\n" for number in range(24)))
    page = page_of(train("data=csv", "data.table=t.csv", "data.images=images", "model=small_cnn", report=True))
    assert all(text in page for text in (view, "95% interval", 'alt="heat map"'))
    assert "Confusion matrix" not in page


def test_two_hundred_classes():
    class_folders("photos", [f"class {number}" for number in range(200)], each=3)
    run = train(*FOLDER, "data.batch_size=64", "data.val_fraction=0.34", report=True)
    assert "25 most confused of the 200" in page_of(run)
    assert (run / "report.html").stat().st_size < 3e6


def test_report_again_with_and_without_the_images():
    class_folders("photos")
    run = train(*FOLDER, "augment=kaggle")
    cli("report", f"run={run}")
    assert "image/jpeg" in page_of(run)
    shutil.rmtree("photos")
    cli("report", f"run={run}")
    assert "could not be found" in page_of(run)


@pytest.mark.parametrize("target", ["imgcls.data.augment.Augmentation", "imgcls.data.folder.FolderDataModule"])
def test_report_calls_nothing_that_a_strangers_config_names(data, target):
    config = train(*data, "augment=none") / "config.yaml"
    write(config, config.read_text(encoding="utf-8").replace(target, "os.mkdir\n  path: ran"))
    assert "no images" in cli("report", f"run={config.parent}")
    assert not Path("ran").exists()


def test_a_failing_report_does_not_lose_the_run(data, monkeypatch):
    monkeypatch.setattr("imgcls.analysis.report.write_page", None)
    run = train(*data, report=True)
    assert "The report failed" in log_of(run)
    assert metrics(run)["test"]["count"] == len(rows(run / "predictions/test.csv")) == 15


def test_grad_cam_finds_the_evidence():
    spec, arguments = (
        DataSpec("multiclass", ("a", "b")),
        {"widths": [2], "hidden": [], "kernel": 1, "global_pool": True},
    )
    model = Classifier(Network("small.ConvNet", arguments), spec, Preprocess((8, 8))).eval().requires_grad_(False)
    for weight in model.parameters():
        weight.fill_(1 if weight.ndim > 1 else 0)
    pixels = np.zeros((1, 8, 8, 3), np.uint8)
    pixels[0, 2, 5] = 255
    assert np.argwhere(grad_cam(model, pixels, torch.tensor([[1.0, 0]]))[0]).tolist() == [[2, 5]]

    transformer = Classifier(Network("timm_net.timm_net", {"name": "test_vit"}), spec, Preprocess((32, 48))).eval()
    assert grad_cam(transformer, np.asarray(picture(0, size=(48, 32)))[None].copy(), torch.eye(2)[:1]).shape == (
        1,
        2,
        3,
    )
