import shutil

import pytest

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
ONLY_THIS_MACHINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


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
