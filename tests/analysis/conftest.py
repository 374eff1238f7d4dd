import shutil

import pytest
from PIL import Image

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
ONLY_THIS_MACHINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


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
