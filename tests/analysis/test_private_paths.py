"""No page holds an absolute path, or a folder from above the one where the command began."""

import json
import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import pytest
from helpers import class_folders, cli, column, picture, quick, save, write

SECRET = "Jo Secret"


def assert_is_private(run, tmp_path):
    for file in [run / "report.html", *run.glob("plots/*")]:
        content = re.sub(rb"base64,[\w+/=]+", b"", file.read_bytes())
        assert [part for part in ("Secret", tmp_path.name, "file:") if part.encode() in content] == []


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / SECRET / "project").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


def test_paths_below_the_start_are_relative_and_still_work(project, tmp_path, monkeypatch):
    photos, run = class_folders(project / "my photos"), project / "runs/one"
    cli("train", *quick("data=folder", f"data.root={photos}", "optimizer.lr=0", f"run_dir={run}", report=True))
    assert_is_private(run, tmp_path)
    monkeypatch.chdir(tmp_path)
    cli("report", f"run={run}")
    assert_is_private(run, tmp_path)
    text = (run / "report.html").read_text("utf-8")
    assert all(part in text for part in ("data.root=my photos", "root: my photos\n", "checkpoint=runs/one"))
    cards = json.loads(re.search(r'id="gallery">(.*?)</script>', text)[1])["cards"].values()
    assert {(run / unquote(card["file"])).resolve() == photos / card["id"] for card in cards} == {True}


@pytest.mark.parametrize("command", ["crossval", "check"])
def test_other_paths_keep_only_their_last_part(project, tmp_path, command, jobs_in_process):
    photos, run = class_folders(tmp_path / f"{SECRET}'s (2), old/photos"), tmp_path / SECRET / "run"
    write(photos / "cat/broken.png", "")
    keys = ["data=folder", f'data.root="{photos}"', "data.on_bad_image=skip", "data.folds=2", f"run_dir={run}"]
    cli(command, *quick(*keys, report=True))
    assert_is_private(run, tmp_path)
    assert "…/photos" in (run / "report.html").read_text("utf-8")


@pytest.mark.usefixtures("blank_plots")
def test_ids_that_are_absolute_paths_can_be_reviewed(project, tmp_path, page):
    files = [save(picture(at, at % 2), tmp_path / SECRET / f"images/{at}.png") for at in range(20)]
    write("t.csv", "id,label\n" + "".join(f"{file},{'ab'[at % 4 // 2]}\n" for at, file in enumerate(files)))
    cli(
        "train",
        *quick(
            "data=csv",
            "data.table=t.csv",
            f"data.images={files[0].parent}",
            "data.val_fraction=0.6",
            "run_dir=run",
            report=True,
        ),
    )
    assert_is_private(project / "run", tmp_path)
    page.goto((project / "run/report.html").as_uri())
    shown = page.locator("#suspect-cards .id").first.inner_text()
    page.locator("#suspect-cards").get_by_role("button", name="Exclude").first.click()
    assert page.locator("#files").get_by_text("type the folders in place of …").is_visible()
    with page.expect_download() as download:
        page.click("#download-exclusions")
    download.value.save_as(download.value.suggested_filename)
    cli(*shlex.split(page.inner_text("#next-command").replace("…", str(tmp_path / SECRET)))[1:], "~report", "run_dir=b")
    assert set(map(str, files)) - column("b/split.csv", "split").keys() == {shown.replace("…", str(files[0].parent))}


@pytest.mark.parametrize(
    ("start", "text", "shown"),
    [
        ("/a/b c", "/a/b c", "."),
        ("/a/b", "runs=[/a/b/x,/a/bc/y] z=/q/r other=s/t", "runs=[x,…/y] z=…/r other=s/t"),
        ("/a/b", "/m/Jo Li/1.png is a copy of val/2.png (/m/n/3.jpeg)", "…/1.png is a copy of val/2.png (…/3.jpeg)"),
        ("/a/b", "sqlite:////m/n/x.db local-dir:/m/n file:///m/n", "sqlite:///…/x.db local-dir:…/n file://…/n"),
        ("/a/b", "../../jo/photos ../photos", "…/photos ../photos"),
        ("/", "/home/jo/photos, /home/jo, /data/x", "…/photos, …, data/x"),
        ("/home/jo", "/home/jo/photos", "photos"),
        ("C:\\Users\\Jo Li\\p", "C:\\Users\\Jo Li\\p\\x D:\\jo\\y \\\\host\\jo\\z", "x …/y …/z"),
        ("/a/b", "https://a.org/b/c AC / DC </b> cat/1.png /m/01g317", None),
    ],
)
def test_paths_are_found_in_any_text(start, text, shown):
    from imgcls.analysis.private_paths import PrivatePaths

    paths = PrivatePaths(Path("report.html"), start, names={"/m/01g317"})
    assert paths.hide({"key": [text]}) == {"key": [shown or text]}
