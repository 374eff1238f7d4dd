import os

os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process of a test would compile the project again

import shutil
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from helpers import class_folders, cli, quick
from hypothesis import settings
from PIL import Image
from shortcuts import take_shortcuts

from imgcls.commands.cli import main
from imgcls.system.console import log
from imgcls.system.memory import tune_memory

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
ONLY_THIS_MACHINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

tune_memory()  # as the command does
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    if config.option.markexpr != "gpu":  # the other tests compare results to a CPU's rounding
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["IMGCLS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def shortcuts():
    with take_shortcuts():
        yield


@pytest.fixture(autouse=True)
def no_copy_of_the_code(monkeypatch):
    """It is 400 files for each run. `trained` has it, and so has a run in a process of its own."""
    monkeypatch.setattr("imgcls.runs.provenance.copy_code", lambda code: code.mkdir(exist_ok=True))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes in train/, val/ and test/. Tests must not change it."""
    root = tmp_path_factory.mktemp("photos")
    for seed, (split, each) in enumerate({"train": 11, "val": 3, "test": 5}.items()):
        class_folders(root / split, ("cat", "dog", "owl"), each, seed)
    return root


@pytest.fixture(scope="session")
def data(photos):
    return ["data=folder", f"data.root={photos}"]


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory, own_cache):
    """A finished run on `photos`. Tests must not change it."""
    run = tmp_path_factory.mktemp("trained") / "run"
    keys = ["model=small_cnn", "data.image_size=16", "trainer.max_epochs=4", "logger=tensorboard", f"run_dir={run}"]
    cli("train", *quick(*data, *keys, report=True))
    return run


@pytest.fixture
def jobs_in_process(monkeypatch):
    """Saves each job the seconds of its imports."""
    from imgcls.experiments.launchers import OUTPUT, LocalSlot, job_command

    def run_job(_, job):
        own_log = patch.object(log, "handlers", [])
        with (
            own_log,
            (job.path / OUTPUT).open("w", encoding="utf-8") as file,
            redirect_stdout(file),
            redirect_stderr(file),
        ):
            status = main(job_command(job)[3:])
        log.propagate = False
        return SimpleNamespace(status=lambda: status, stop=lambda: None)

    monkeypatch.setattr(LocalSlot, "start", run_job)


@pytest.fixture(scope="module")
def browser():
    """Not one for the session: Playwright holds this thread's event loop, which other tests' libraries need."""
    if not BROWSER:
        pytest.skip("there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield (launched := playwright.chromium.launch(executable_path=BROWSER, args=[*QUIET, ONLY_THIS_MACHINE]))
        launched.close()


@pytest.fixture
def page(browser):
    """A tab of a real browser with empty storage. It lists what it `requested`, and any complaint fails the test."""
    context, complaints = browser.new_context(has_touch=True, viewport={"width": 1280, "height": 800}), []
    tab = context.new_page()
    tab.requested = []

    def note_request(request):
        if not request.url.startswith(("data:", "blob:")):
            tab.requested.append(request.url)

    def note_alert(alert):  # a class name has run as a script
        complaints.append(f"alert({alert.message})")
        alert.dismiss()

    tab.on("request", note_request)
    context.on("dialog", note_alert)
    context.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    context.on("weberror", lambda failure: complaints.append(failure.error))
    yield tab
    context.close()
    assert complaints == []


@pytest.fixture
def blank_plots(monkeypatch):
    """Drawing takes most of the time of a small report. This is for tests that look only at the rest of it."""

    def save_blank(_, file, format, **options):
        if format == "svg":
            file.write(b'<svg xmlns="http://www.w3.org/2000/svg" width="4" height="3"/>')
        else:
            Image.new("RGB", (4, 3)).save(file, format)

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", save_blank)
