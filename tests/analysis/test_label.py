"""`imgcls label`, in a real browser, with a tiny network in place of DINOv2."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from helpers import cli, column, metrics, picture, quick, rows, save, write
from PIL import Image
from timm.models.vision_transformer import PatchEmbed

from imgcls.analysis.labelling.choosing import choose_round
from imgcls.analysis.labelling.pool import Pool
from imgcls.spec import DataSpec
from imgcls.tasks.kinds import task_for

NAMES = ["red", 'green, "leaf"', "=blue"]
MODEL = ["model.name=test_vit", "model.pretrained=vit.pth", "data.image_size=32"]


@pytest.fixture(autouse=True)
def unlabelled(own_folder):
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit").state_dict(), "vit.pth")
    for number in range(150):
        noise = np.random.default_rng(number).integers(0, 90, (32, 40, 3), np.uint8)
        save(Image.fromarray(np.asarray(picture(number, number % 3)) // 2 + noise), f"photos/{number}.png")


def colour(image_id):
    return int(Path(image_id).stem) % 3


def open_round(page, *words):
    run = Path(f"round{len(list(Path().glob('round*')))}")
    cli(*words, f"run_dir={run}")
    page.goto((run.resolve() / "report.html").as_uri())
    return run


def download(page, command):
    with page.expect_download() as file:
        page.keyboard.press("d")
    file.value.save_as(file.value.suggested_filename)
    return file.value.suggested_filename, shlex.split(page.inner_text(command))[1:]


def test_from_no_labels_to_a_model(page, monkeypatch):
    first = open_round(page, "label", "input=photos", "classes=[red]", "count=30", *MODEL)
    queue = column(first / "queue.csv", "label")
    assert (len(queue), set(queue.values()), (first / "predictions.csv").exists()) == (30, {""}, False)
    for name in NAMES[1:]:
        page.keyboard.press("n")
        page.keyboard.type(f"{name}\n")
    for key in ("Enter", "1", "u", "s"):  # nothing is suggested, a mistake is taken back, and the image is skipped
        page.keyboard.press(key)
    for image_id in list(queue)[1:]:
        page.keyboard.press(str(colour(page.inner_text("#current .id")) + 1))
        if image_id == list(queue)[5]:
            page.reload()
    assert "labelled 29 images in this round, and skipped 1" in page.inner_text("#tally")

    words = download(page, "#next-round")[1]
    embedded, forward = [], PatchEmbed.forward
    monkeypatch.setattr(
        PatchEmbed, "forward", lambda self, images: embedded.append(len(images)) or forward(self, images)
    )
    second = open_round(page, *words)
    assert sum(embedded) < 10  # only the check of the network
    suggested = column(second / "queue.csv", "label")
    assert not suggested.keys() & queue.keys()
    assert list(suggested.values()).count("") == 6  # the random ones
    assert len(rows(second / "predictions.csv")) == 150
    assert json.loads((second / "estimate.json").read_bytes())["count"] >= 5
    assert "95% interval" in page.inner_text("#estimate")
    assert len(rows(download(page, "#training")[0])) == 29  # no suggestion is a label yet

    group = page.locator("#suggestions section:has(.tile + .tile)").first
    turned_down, *confirmed = [image.get_attribute("alt") for image in group.locator("img").all()]
    group.locator(".tile").first.click()
    group.locator(".accept").dblclick()
    file, (_, *keys) = download(page, "#training")
    assert column(file, "label").keys() == {*list(queue)[1:], *confirmed}
    assert turned_down not in column(file, "label")
    cli("train", *quick(*(key for key in keys if "time_limit" not in key)), "run_dir=model")
    assert sorted(metrics("model")["classes"]) == sorted(NAMES)


def test_several_labels_an_image(page):
    open_round(page, "label", "input=photos", "classes=[warm day,red]", "task=multilabel", "count=15", *MODEL)
    given = {}
    for _ in range(15):
        image_id = page.inner_text("#current .id")
        given[image_id] = [["warm day"], ["red"], []][colour(image_id)]
        for name in given[image_id]:
            page.locator("#answers").get_by_role("button", name=name).click()
        page.keyboard.press("Enter")
    _, (_, *keys) = download(page, "#training")
    cli("train", *quick(*(key for key in keys if "time_limit" not in key)), "run_dir=model")
    assert metrics("model")["classes"] == ["red", "warm day"]
    second = open_round(page, *download(page, "#next-round")[1])
    predicted = column(second / "predictions.csv", "label")
    assert {image_id: [predicted[image_id]] * bool(predicted[image_id]) for image_id in given} == given


def test_copies_come_up_once_and_a_bad_file_costs_only_itself():
    for number in range(150):
        shutil.copy(f"photos/{number % 10}.png", write(f"copies/{number}.png", ""))
    write("copies/broken.png", "")
    assert "broken.png" in cli("label", "input=copies", *MODEL, "run_dir=run")
    shown = [int(Path(image_id).stem) % 10 for image_id in column("run/queue.csv", "label")]
    assert len(shown) == len(set(shown)) > 2


def test_the_estimate_does_not_train_on_second_shots():
    lines = ["image_id,label"]
    for number in range(240):  # an object's colour says nothing of its label
        left = number % 4
        save(
            picture(number // 6, number // 12, (44, 44)).crop((left, left, left + 40, left + 40)), f"shots/{number}.jpg"
        )
        lines.append(f"{number}.jpg,{'ab'[number // 6 % 2]}")
    cli("label", "input=shots", f"labels={write('labels.csv', chr(10).join(lines))}", *MODEL, "run_dir=run")
    assert json.loads(Path("run/estimate.json").read_bytes())["accuracy"] < 0.7


def test_a_rare_kind_comes_up():
    random, truth = np.random.default_rng(0), np.array([0, 1] * 990 + [2] * 20)
    embeddings = (2 * random.normal(size=(3, 32))[truth] + random.normal(size=(2000, 32))).astype(np.float32)
    labels = {row: ("ab"[truth[row]],) for row in range(40)}
    pool = Pool(list(map(str, range(2000))), embeddings, labels, task_for(DataSpec("multiclass", ("a", "b"))))
    assert 2 in truth[[row for row in choose_round(pool, [], 20) if row not in pool.random_order]]


def test_guesses_are_not_taken_for_labels_and_other_mistakes():
    write("labels.csv", "image_id,label\n0.png,a\n1.png,b\n")
    cli("label", "input=photos", "labels=labels.csv", *MODEL, "run_dir=run")
    write("two.csv", "image_id,label\n0.png,a|b\n")
    write("lost.csv", "image_id,label\n0.png,a\ngone.png,b\n")
    mistakes = {
        "labels=run/predictions.csv": "guesses",
        "labels=two.csv": "task=multilabel",
        "labels=lost.csv": "gone.png",
        "count=5000": "limit",
        "run_dir=photos/round": "inside the data folder",
    }
    for key, message in mistakes.items():
        assert message in cli("label", "input=photos", *MODEL, key, status=2)


def test_embed_needs_no_checkpoint(trained):
    cli("embed", "input=photos", "model=dinov2_small", *MODEL)
    assert np.load("embeddings.npz")["embedding"].shape == (150, 128)
    assert "no pretrained weights" in cli("embed", "input=photos", "model=small_cnn", status=2)
    assert "either" in cli("embed", "input=photos", "model=resnet18", f"checkpoint={trained}", status=2)


def test_predict_says_whether_the_images_have_drifted(trained, photos):
    for number in range(30):
        save(picture(number, 5).convert("L"), f"grey/{number}.png")
    keys = ["predict", f"checkpoint={trained}", "unknown=true"]
    assert "more than the expected 5%" in cli(*keys, "input=grey")
    assert "not clearly more" in cli(*keys, f"input={photos}/train")
