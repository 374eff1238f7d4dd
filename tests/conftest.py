import os

os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side

import shutil
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from helpers import class_folders, cli, quick
from hydra._internal.hydra import Hydra
from hypothesis import settings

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
def compose_once():
    """Hydra composes each config a second time only to read `hydra.mode`, which no config or test sets."""
    with patch.object(Hydra, "get_mode", return_value=None):
        yield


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


@pytest.fixture
def page():
    """A tab of a real browser. It lists what it `requested`, and its `complaints` fail the test."""
    if not BROWSER:
        pytest.skip("there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER, args=[*QUIET, ONLY_THIS_MACHINE])
        tab = browser.new_page()
        tab.requested, tab.complaints = [], []

        def note_request(request):
            if not request.url.startswith(("data:", "blob:")):
                tab.requested.append(request.url)

        def note_alert(alert):  # a class name has run as a script
            tab.complaints.append(f"alert({alert.message})")
            alert.dismiss()

        tab.on("request", note_request)
        tab.on("dialog", note_alert)
        tab.on("console", lambda message: message.type == "error" and tab.complaints.append(message.text))
        tab.on("pageerror", lambda error: tab.complaints.append(error))
        yield tab
        browser.close()
    assert tab.complaints == []
