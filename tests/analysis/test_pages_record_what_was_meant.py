"""Slips of the hand and of the browser, which must record nothing and lose nothing."""

import functools
import http.server
import re
import threading

import numpy as np
import pytest
import torch
from helpers import cli, picture, pretrained_or_skip, quick, save

from imgcls.analysis.heatmaps import grad_cam
from imgcls.models.classifier import Classifier, Network
from imgcls.spec import DataSpec, Preprocess


@pytest.fixture(scope="module")
def confused(tmp_path_factory, own_cache):
    """A run on thirty classes that no picture tells apart, in the folder that its command began in."""
    folder = tmp_path_factory.mktemp("confused")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for number in range(450):
            save(picture(number), f"photos/c{number % 30}/{number}.png")
        cli(
            "train",
            *quick("data=folder", "data.root=photos", "data.val_fraction=0.6", "model=small_cnn", report=True),
            "run_dir=run",
        )
    return folder


@pytest.fixture
def report(page, confused):
    page.goto((confused / "run/report.html").as_uri())
    return page


def open_first(page):
    page.locator("#suspect-cards .picture").first.click()
    return page.inner_text("#viewer .id")


def decisions(page):
    return page.evaluate("[...decisions].map(([id, decision]) => [id, decision.action])")


def test_undo_takes_back_the_last_decision(report):
    first = open_first(report)
    for key in ("k", "x", "x", "u", "u"):
        report.keyboard.press(key)
    assert decisions(report) == [[first, "keep"]]
    assert report.inner_text("#place").startswith("2 of")


def test_relabel_records_nothing_until_another_label_is_chosen(report):
    report.locator("#suspect-cards").get_by_role("button", name="Relabel").first.click()
    first, given = report.inner_text("#viewer .id"), report.input_value("#picker select")
    assert report.evaluate("document.activeElement.matches('#picker select')")
    report.keyboard.press("x")  # which is the list's key now, and decides nothing
    assert report.input_value("#picker select") == given
    report.locator("#relabel button").click()
    assert decisions(report) == []
    report.select_option("#picker select", "c1" if given == "c0" else "c0")
    report.keyboard.press("Enter")
    assert decisions(report) == [[first, "relabel"]]


def test_a_reload_keeps_the_place_and_back_closes_the_viewer(report):
    report.get_by_role("button", name="Next", exact=True).click()
    shown = open_first(report)
    report.reload()
    assert report.inner_text("#viewer .id") == shown
    report.go_back()
    report.locator("#viewer").wait_for(state="hidden")
    assert report.url.endswith("report.html")
    assert report.locator("#suspect-cards .id").first.inner_text() == shown


@pytest.mark.parametrize("within", ["#mistakes", "#cell"])
def test_a_reload_opens_the_picture_in_its_own_list(report, within):
    if within == "#cell":
        report.locator("#pairs button").first.click()
    report.locator(f"{within} .picture").nth(1).click()
    before = report.inner_text("#viewer")
    report.reload()
    assert report.inner_text("#viewer") == before
    assert report.is_visible("#cell") == (within == "#cell")


def test_no_mistake_is_left_out_in_silence(report):
    assert re.search(r"leaves out \d+ mistakes", report.inner_text("body"))
    wrong = sum(
        map(int, re.findall(r"\((\d+)\)", " ".join(report.locator("#classes td:last-child").all_inner_texts())))
    )
    assert f"disagrees with {wrong} validation" in report.inner_text("body")
    report.locator("#classes").get_by_role("button", name=re.compile("more")).first.click()
    assert "its other mistakes" in report.inner_text("#cell h3")


def test_the_threshold_is_near_and_takes_a_share(page, trained):
    page.goto((trained / "report.html").as_uri())
    for _ in range(3):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == "Choose a threshold":
            break
    page.keyboard.press("Enter")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("0.95")
    assert "No threshold is sure to reach that" in page.inner_text("#threshold output")
    assert "takes 59 validation images of cat, and there are 3" in page.inner_text("#recall output")


def test_a_phone_enlarges_and_print_cuts_nothing(report):
    report.emulate_media(media="print")
    assert report.evaluate(
        "[...document.querySelectorAll('.scroll')].every((box) => box.scrollHeight <= box.clientHeight + 1)"
    )
    report.set_viewport_size({"width": 720, "height": 1000})  # A4
    assert report.evaluate("document.documentElement.scrollWidth") <= 720
    report.emulate_media(media="screen")
    report.set_viewport_size({"width": 375, "height": 700})
    small = report.locator("#mistakes img").first
    width = small.bounding_box()["width"]
    small.click()
    assert report.locator("#viewer img").first.bounding_box()["width"] > 1.8 * width


def test_the_original_is_offered_only_where_it_opens(report, confused):
    open_first(report)
    assert report.get_by_text("Open the original file").is_visible()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=confused / "run")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        report.goto(f"http://127.0.0.1:{server.server_port}/report.html")
        open_first(report)
        server.shutdown()
    assert report.get_by_text("Open the original file").count() == 0


@pytest.mark.download
@pytest.mark.parametrize("direction", [1, -1])
def test_heat_maps_of_small_images_follow_the_object_whichever_way_the_error_lies(direction):
    net = pretrained_or_skip("resnet18.a1_in1k")
    net.reset_classifier(1)
    model = Classifier(
        Network(""), DataSpec("regression", ()), Preprocess((64, 64), mean=(0.45,) * 3, std=(0.22,) * 3), net
    ).eval()
    corners = [(row, column) for row in (4, 36) for column in (4, 36)] * 3
    pixels = np.full((len(corners), 64, 64, 3), 115, np.uint8)
    for at, (row, column) in enumerate(corners):
        pixels[at, row : row + 24, column : column + 24] = (
            np.random.default_rng(at).integers(0, 255, (6, 6, 3)).repeat(4, 0).repeat(4, 1)
        )
    torch.nn.init.constant_(net.fc.weight, 0.01)  # every feature raises the number, so none lowers it
    maps = grad_cam(model, pixels, torch.full((len(corners), 1), float(direction)))
    brightest = [np.divide(np.unravel_index(heat.argmax(), heat.shape), len(heat)) >= 0.5 for heat in maps]
    assert (
        np.mean(
            [tuple(found) == (row > 32, column > 32) for found, (row, column) in zip(brightest, corners, strict=True)]
        )
        > 0.7
    )
