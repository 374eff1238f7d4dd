import base64
import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import class_folders, cli, column, log_of, loose_images, metrics, picture, rows, save, train, write
from PIL import Image

from imgcls.analysis.heatmaps import grad_cam
from imgcls.evaluation.scored import Scored, read_predictions
from imgcls.evaluation.scorer import FairScore, save_score
from imgcls.models.classifier import Classifier, Network
from imgcls.runs.folder import RunFolder
from imgcls.spec import DataSpec, Preprocess

FOLDER = ["data=folder", "data.root=photos"]


def page_of(run):
    return (run / "report.html").read_text(encoding="utf-8")


def test_a_click_on_a_confusion_cell_shows_its_images(page):
    classes = ("猫", "<b>dog")
    class_folders("photos/train", classes, each=12)
    class_folders("photos/val", classes, each=3, seed=1)
    for name in "xy":
        save(picture(ord(name), colour=1), f"photos/val/猫/{name}.png")
    run = train(*FOLDER, "trainer.max_epochs=5", "optimizer.lr=0.01", report=True)
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((run / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    page.locator(".matrix button.wrong").click()
    assert page.locator("#cell h3").inner_text() == "Truth 猫, predicted <b>dog (2)"
    assert sorted(page.locator("#cell .id").all_inner_texts()) == ["val/猫/x.png", "val/猫/y.png"]
    small = page.locator("#cell img").first.bounding_box()
    page.locator("#cell .picture").nth(1).click()
    assert page.locator("#viewer img").first.bounding_box()["height"] > 1.5 * small["height"]
    address = page.locator("#viewer img").first.get_attribute("src")
    shown = Image.open(io.BytesIO(base64.b64decode(address.split(",")[1])))
    assert shown.size == (40, 32)  # the file's own, and not the network's 8×8
    assert np.asarray(shown).mean(axis=(0, 1)).argmax() == 1  # green, as the dogs are
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")

    page.get_by_role("button", name="recall").click()
    assert page.locator("#classes tbody td:first-child").all_inner_texts() == ["猫", "<b>dog"]
    page.locator(".cards.small .picture").first.click()
    assert "a training image" in page.locator("#viewer").inner_text()
    assert page.locator("#choices").is_hidden()
    assert page.requested == [(run / "report.html").as_uri()]


@pytest.mark.usefixtures("blank_plots")
def test_the_chosen_threshold_gives_that_accuracy_in_predict(page):
    for split, each in {"train": 12, "val": 20}.items():
        for number in range(2 * each):
            mixed = Image.blend(picture(number, 0), picture(number, 1), number / (2 * each))
            is_dog = (number >= each) != (split == "val" and abs(number - each) < 7 and number % 2 == 0)
            save(mixed, f"photos/{split}/{'dog' if is_dog else 'cat'}/{number}.png")
    run = train(*FOLDER, "trainer.max_epochs=8", "optimizer.lr=0.01", "data.group_shots=false", report=True)
    assert metrics(run)["val"]["accuracy"] < 0.9
    page.goto((run / "report.html").as_uri())
    assert "chosen on the 40 validation images" in page.inner_text("body")

    page.fill("#threshold input", "75")
    Path("photos/val").rename("new_images")
    cli(*shlex.split(page.inner_text("#threshold pre"))[1:])
    answers = [image.startswith(label) for image, label in column("predictions.csv", "label").items() if label]
    assert len(answers) < 40
    assert np.mean(answers) >= 0.75
    said = page.inner_text("#threshold output")
    assert f"leaves {1 - len(answers) / 40:.1%} unanswered" in said
    assert f"Of the {len(answers)} answers, {np.mean(answers):.1%} are right" in said


@pytest.mark.usefixtures("blank_plots")
def test_one_targets_threshold_leaves_the_other_targets_answers(page):
    loose_images("images", [f"{number}.png" for number in range(24)])
    write("t.csv", "id,kind,coat é\n" + "".join(f"{n},{'ab'[n % 2]},{'xyz'[n % 3]}\n" for n in range(24)))
    run = train("data=csv", "data.table=t.csv", "data.images=images", "data.targets=[kind,coat é]", report=True)
    page.goto((run / "report_target_2.html").as_uri())
    assert "It holds for coat é alone" in page.inner_text("body")
    *words, threshold = shlex.split(page.inner_text("#threshold pre").replace("new_images", "images"))[1:]
    cli(*words, threshold.rpartition(":")[0] + ":1")
    assert {(bool(row["kind"]), row["coat é"]) for row in rows("predictions.csv")} == {(True, "")}
    assert "every target" in cli(*words, "min_confidence=0.5")
    assert "no target 'fur'" in cli(*words, "min_confidence=fur:0.5", status=2)


@pytest.mark.usefixtures("blank_plots")
def test_a_page_that_is_full_of_pictures_and_classes(page):
    """Noise is the hardest picture to compress. The ids of a small run are repeated to fill its predictions."""
    random = np.random.default_rng(0)
    for number in range(200):
        save(Image.fromarray(random.integers(0, 256, (200, 200, 3), np.uint8)), f"photos/c{number // 2}/{number}.jpg")
    run = train(*FOLDER, "data.val_fraction=0.5", "data.batch_size=64")
    small, truths = read_predictions(RunFolder(run), "val"), torch.arange(9000) % 100
    labels = torch.where(torch.arange(9000) < 3000, (truths + 1) % 100, truths)
    labels[3007:9000:100] = 42
    large = Scored(small.tasks, small.ids * 90, torch.eye(100)[labels].double() * 0.9 + 0.001, truths)
    write(
        run / "metrics.json",
        json.dumps(metrics(run) | {"val": save_score(RunFolder(run), "val", FairScore(large, 0, False))}),
    )
    cli("report", f"run={run}", "first_suspect=501")
    assert 3e6 < (run / "report.html").stat().st_size < 10e6

    page.goto((run / "report.html").as_uri())
    assert page.locator("img").count() < 100  # the others are made when they are asked for
    assert page.locator("#pairs tbody tr").first.inner_text().split() == ["c7", "c42", "60", "67%"]
    assert "first_suspect=1001" in page.inner_text("body")
    last_class = page.locator("#classes tbody tr").last
    assert last_class.locator("button").all_inner_texts() == ["c99", "c0 (30)", "c98 (30)"]
    for link in last_class.locator("button").all():
        link.click()
        assert page.locator("#cell img").count()
        page.keyboard.press("Escape")

    page.locator("#pairs button").first.click()  # which has more images than the page has pictures for
    for _ in range(2):
        page.locator("#cell").get_by_role("button", name="Next").click()
    page.locator("#cell .picture").last.click()
    assert page.inner_text("#place") == "60 of 60"
    page.wait_for_function("document.querySelector('#viewer img').naturalWidth == 200")
    page.reload()
    assert page.inner_text("#place") == "60 of 60"


def test_two_hundred_classes():
    class_folders("photos", [f"class {number}" for number in range(200)], each=3)
    run = train(*FOLDER, "data.batch_size=64", "data.val_fraction=0.34", report=True)
    assert "25 most confused of the 200" in page_of(run)
    assert (run / "report.html").stat().st_size < 3e6


@pytest.mark.usefixtures("blank_plots")
def test_report_again_with_and_without_the_images():
    class_folders("photos")
    run = train(*FOLDER, "augment=kaggle")
    cli("report", f"run={run}")
    assert "image/jpeg" in page_of(run)
    shutil.rmtree("photos")
    cli("report", f"run={run}")
    assert "could not be found" in page_of(run)


@pytest.mark.parametrize("target", ["imgcls.data.augment.Augmentation", "imgcls.data.folder.FolderDataModule"])
@pytest.mark.usefixtures("blank_plots")
def test_report_calls_nothing_that_a_strangers_config_names(data, target):
    config = train(*data, "augment=none") / "config.yaml"
    write(config, config.read_text(encoding="utf-8").replace(target, "os.mkdir\n  path: ran"))
    assert "no images" in cli("report", f"run={config.parent}")
    assert not Path("ran").exists()


@pytest.mark.usefixtures("blank_plots")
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
