"""Labels and copies are reviewed in a real browser, and the downloaded files are trained with."""

import csv
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import class_folders, cli, column, loose_images, picture, rows, save, train, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from imgcls.tables.writer import escape, read_written_table

TABLE = ["data=csv", "data.table=t.csv", "data.images=images"]
CLASSES = ["<script>alert(1)</script>", "=1+1", '猫, "big"']


def open_report(page, run):
    page.goto((Path(run).resolve() / "report.html").as_uri())


def card(page, image_id, within="#suspect-cards"):
    return page.locator(f"{within} figure").filter(has=page.get_by_text(image_id, exact=True))


def follow_the_page(page, *more):
    """Download the files, and run the command that the page gives."""
    for button in page.locator("#files button[id^=download]:visible").all():
        with page.expect_download() as download:
            button.click()
        download.value.save_as(download.value.suggested_filename)
    _, command, *words = shlex.split(page.inner_text("#next-command"))
    run = Path(f"reviewed{len(list(Path().glob('reviewed*')))}")
    cli(command, *words, *more, f"run_dir={run}")
    return run


def labels_in(run):
    """Of the validation images, which is where the tests put every image that they change."""
    return {row["image_id"]: row["truth"] for row in read_written_table(run / "predictions/val.csv")}


@pytest.mark.usefixtures("blank_plots")
def test_a_run_has_exactly_the_decisions(page):
    wrong = ["=a.png", "@b.png", "c, d.png", "<i>é.png", "e.png", "f.png"]
    table = [(f"{number}.png", CLASSES[number % 3], "train" if number < 30 else "val") for number in range(36)]
    table += [(name, CLASSES[0], "val") for name in wrong]
    for number, (name, *_) in enumerate(table):
        save(picture(number, 1 if name in wrong else number % 3), f"images/{name}")
    with open("t.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "label", "split"), *table])
    before = Path("t.csv").read_bytes()
    run = train(*TABLE, "data.split_column=split", "trainer.max_epochs=5", "optimizer.lr=0.01", report=True)
    open_report(page, run)
    assert page.locator("#next-steps").is_hidden()

    card(page, "=a.png").locator(".picture").press("Enter")  # by keyboard
    page.keyboard.press("p")
    page.keyboard.press("Escape")
    card(page, "<i>é.png").locator(".picture").press("Enter")
    for key in ("r", "End", "Enter", "Escape"):
        page.keyboard.press(key)
    card(page, "c, d.png").get_by_role("button", name="Relabel").click()  # by mouse
    page.select_option("#picker select", CLASSES[1])
    page.locator("#relabel button").click()
    page.locator("#viewer").get_by_role("button", name="Close").click()
    card(page, "@b.png").get_by_role("button", name="Exclude").click()
    for choice in ("Exclude", "Keep"):
        card(page, "e.png").get_by_role("button", name=choice).click()

    page.reload()
    assert "kept 1 image, relabelled 3 and excluded 1" in page.inner_text("#tally")
    assert card(page, "=a.png").locator(".decision").inner_text() == "Relabelled as =1+1"
    assert f"labelled {CLASSES[0]}" in card(page, "=a.png").inner_text()
    second = follow_the_page(page)
    expected = labels_in(run) | {"=a.png": CLASSES[1], "c, d.png": CLASSES[1], "<i>é.png": CLASSES[2]}
    del expected["@b.png"]
    assert labels_in(second) == expected
    assert column(second / "split.csv", "split").keys() == column(run / "split.csv", "split").keys() - {"'@b.png"}
    assert len(rows(second / "corrections.csv")) == 3
    assert '"\'=a.png","\'=1+1"\n' in next(Path().glob("corrections-*.csv")).read_text("utf-8")
    assert next(Path().glob("exclude-*.txt")).read_text("utf-8") == "'@b.png\n"
    assert Path("t.csv").read_bytes() == before

    open_report(page, second)  # a second round keeps what the first decided
    card(page, "f.png").get_by_role("button", name="Exclude").click()
    card(page, "e.png").locator(".picture").click()
    page.keyboard.press("p")
    page.keyboard.press("Escape")
    del expected["f.png"]
    assert labels_in(follow_the_page(page, "~report")) == expected | {"e.png": CLASSES[1]}


@pytest.mark.usefixtures("blank_plots")
def test_the_keys_step_through_every_page_of_suspects(page, jobs_in_process):
    for number in range(90):
        save(picture(number), f"photos/{'abc'[number % 3]}/{number}.png")
    run = train("data=folder", "data.root=photos", "data.folds=2", command="crossval", report=True)
    suspects = list(column(run / "label_issues.csv", "truth"))
    assert len(suspects) > 40
    open_report(page, run)
    assert page.locator("#suspect-cards .id").all_inner_texts() == suspects[:20]
    page.get_by_role("button", name="Next", exact=True).click()
    page.keyboard.press("Enter")  # on the first picture of the second page
    for key in ["x", "x", "ArrowLeft", "u", *["ArrowRight"] * 19]:
        page.keyboard.press(key)
    assert page.inner_text("#viewer .id") == suspects[40]
    page.keyboard.press("Escape")
    page.wait_for_function(
        "id => document.activeElement.closest('#suspect-cards figure')?.dataset.id == id", arg=suspects[40]
    )

    card(page, suspects[40]).get_by_role("button", name="Copy id").click()
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").press("ControlOrMeta+v")
    assert page.input_value("textarea") == suspects[40]
    used = column(follow_the_page(page, "~report") / "split.csv", "split")
    assert column(run / "folds.csv", "fold").keys() - used.keys() == {suspects[20]}


def train_on_columns(page, header, labels):
    loose_images("images", [f"i{number}.png" for number in range(24)])
    lines = [f"i{number},{labels[number % 3]},{'train' if number < 15 else 'val'}\n" for number in range(24)]
    write("t.csv", f"id,{header},split\n" + "".join(lines))
    run = train(*TABLE, "data.split_column=split", "model=small_cnn", report=True)
    open_report(page, run)
    assert page.locator('#mistakes img[alt="heat map"]').count()
    assert "Confusion matrix" not in page.inner_text("body")
    first = page.locator("#suspect-cards figure").first
    (row,) = [row for row in rows(run / "predictions/val.csv") if row["image_id"] == first.locator(".id").inner_text()]
    first.get_by_role("button", name="Relabel").click()
    return run, row, first.locator(".stops").all_inner_texts()


@pytest.mark.usefixtures("blank_plots")
def test_multi_label_cards_name_each_wrong_label(page):
    run, row, errors = train_on_columns(page, "leaf spot,mould,rust", ["1,0,1", "0,1,0", "1,0,0"])
    truth, label = set(row["truth"].split("|")), set(row["label"].split("|")) - {""}
    kinds = {"missed": truth - label, "wrongly given": label - truth}
    assert set(errors) == {f"{kind}: {name} {float(row[f'p_{name}']):.0%}" for kind in kinds for name in kinds[kind]}
    changed = {}
    for chosen in (["leaf spot", "mould"], []):  # the viewer steps on to the next image
        changed[page.inner_text("#viewer .id")] = "|".join(chosen)
        for box in page.locator("#picker input").all():
            box.set_checked(box.get_attribute("value") in chosen)
        page.locator("#relabel button").click()
    page.keyboard.press("Escape")
    assert len(changed) == 2
    assert labels_in(follow_the_page(page, "~report")) == labels_in(run) | changed


@pytest.mark.usefixtures("blank_plots")
def test_regression_cards_give_the_error(page):
    run, row, errors = train_on_columns(page, "y", ["0.5", "2.5", "9.5"])
    assert float(errors[0].removeprefix("error ")) == pytest.approx(float(row["label"]) - float(row["truth"]), rel=1e-3)
    page.keyboard.type("-1.25\n")
    page.keyboard.press("Escape")
    assert labels_in(follow_the_page(page, "~report")) == labels_in(run) | {row["image_id"]: "-1.25"}


@pytest.mark.usefixtures("blank_plots")
def test_the_test_split_is_not_reviewed():
    class_folders("photos/train")
    class_folders("photos/test", ("dog", "cat"), seed=1)
    run = train("data=folder", "data.root=photos", "data.val_fraction=0", report=True)
    assert 'id="review">null<' in (run / "report.html").read_text("utf-8")


def test_copies_are_shown_as_whole_groups(page):
    class_folders("photos/train")
    class_folders("photos/val", each=2, seed=1)
    copies = {"train/cat/a.png": "cat/0", "val/cat/b.png": "cat/0", "train/cat/c.png": "dog/1"}
    for copy, original in copies.items():
        shutil.copy(f"photos/train/{original}.png", f"photos/{copy}")
    write("photos/train/cat/broken.png", "")
    run = train("data=folder", "data.root=photos", "data.on_bad_image=skip", command="check", report=True)
    page.set_viewport_size({"width": 375, "height": 700})
    open_report(page, run)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    conflict, leak = page.locator("#copies .group").all()
    assert "labels differ" in conflict.locator("h3").inner_text()
    assert conflict.locator("b").all_inner_texts() == ["cat", "dog"]
    assert "different splits" in leak.locator("h3").inner_text()
    assert leak.locator(".id").all_inner_texts() == ["val/cat/b.png", "train/cat/0.png", "train/cat/a.png"]
    assert leak.locator(".decision").all_inner_texts() == ["Kept", "Excluded (suggested)", "Excluded (suggested)"]
    assert "val, 40×32" in leak.inner_text()

    for image_id, choice in {"train/dog/1.png": "Keep", "train/cat/a.png": "Keep", "val/cat/b.png": "Exclude"}.items():
        card(page, image_id, "#copies").get_by_role("button", name=choice).click()
    page.reload()
    used = column(follow_the_page(page, "~report") / "split.csv", "split")
    everything = {file.relative_to("photos").as_posix() for file in Path("photos").rglob("*.png")}
    assert everything - used.keys() == {"train/cat/0.png", "val/cat/b.png", "train/cat/c.png", "train/cat/broken.png"}


def test_copies_among_images_that_pillow_cannot_show():
    for number in range(12):
        values = np.asarray(picture(number % 11).convert("L"), np.float32) * 40 - 1000
        save(
            Image.fromarray(values),
            f"photos/{'ab'[number % 11 % 2]}/{number}.tif",
            compression=["raw", "tiff_lzw"][number // 11],
        )
    run = train("data=folder", "data.root=photos", command="check")
    assert [row["image_id"] for row in rows(run / "findings.csv") if row["kind"] == "duplicate"] == ["a/11.tif"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("'=+-@1.ea\n٣", max_size=4), min_size=20, max_size=20))
def test_the_page_escapes_formulas_as_our_tables_do(page, trained, cells):
    if page.url == "about:blank":
        open_report(page, trained)
    assert page.evaluate("cells => cells.map(escapeFormula)", cells) == [escape(cell) for cell in cells]
