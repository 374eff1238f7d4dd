"""`imgcls serve`, as a real process on a free port of this machine."""

import base64
import io
import re
import shutil
import signal
import socket
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from helpers import cli, finish, loose_images, picture, rows, save, start, train, write
from PIL import Image

httpx = pytest.importorskip("httpx")
pytest.importorskip("gradio")

from imgcls.analysis.page import render  # noqa: E402
from imgcls.analysis.serving.answers import ServedModel  # noqa: E402
from imgcls.analysis.serving.page import make_page  # noqa: E402
from imgcls.inference.predictor import Predictor  # noqa: E402

CLASSES = ["<script>alert(1)</script>", "=1+1", "${6*7} {{value}}"]


@pytest.fixture(scope="module")
def server(tmp_path_factory, own_cache):
    """Its classes differ in which side is bright, so that a picture on its side gets another answer."""
    folder = tmp_path_factory.mktemp("served")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for number in range(60):
            save(lit_from_one_side(number, turns=number % 3), f"images/{number}.png")
        write("t.csv", "id,label\n" + "".join(f"{number},{CLASSES[number % 3]}\n" for number in range(60)))
        keys = ["model=small_cnn", "data.image_size=16", "augment=none", "trainer.max_epochs=3"]
        run = train("data=csv", "data.table=t.csv", "data.images=images", *keys)
        patch.setenv("TMPDIR", str(temporary := tmp_path_factory.mktemp("temporary")))
        process = start("serve", f"checkpoint={run}", "port=0", "max_upload_mb=1")
    try:
        address = next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
            yield SimpleNamespace(
                run=run, address=address, client=client, folder=folder, pid=process.pid, temporary=temporary
            )
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in finish(process, status=130)
        assert [file for file in temporary.rglob("*") if file.suffix in (".png", ".jpg")] == []
    finally:
        process.kill()


def lit_from_one_side(seed, turns=0, side=48):
    grey = np.asarray(picture(seed, size=(side, side)).convert("L")) * np.linspace(0.2, 1.8, side)
    return Image.fromarray(np.rot90(grey, turns).astype(np.uint8))


def post(server, file):
    return server.client.post("/predict", files={"image": (Path(file).name, Path(file).read_bytes())})


def test_uploads_get_the_probabilities_of_predict(server, page):
    exif = Image.Exif()
    exif[274] = 6  # a viewer turns it a quarter clockwise
    save(lit_from_one_side(100, turns=1, side=600), "new/rotated.jpg", exif=exif)
    # Between two classes, where the probabilities would show any difference in how a file is read.
    between = np.asarray(Image.blend(lit_from_one_side(101), lit_from_one_side(101, turns=1), 0.5))
    save(Image.fromarray(between.astype(np.uint16) * 257), "new/deep.png")
    cli("predict", f"checkpoint={server.run}", "input=new", "probabilities=true", "exact=true")
    predicted = {row["image_id"]: row for row in rows("predictions.csv")}
    assert predicted["rotated.jpg"]["label"] == CLASSES[0]

    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(server.address)
    page.set_input_files("input[type=file]", [write("notes.jpg", "<html>"), "new/deep.png", "new/rotated.jpg"])
    page.wait_for_selector("#answers meter")
    refusal, *answers = page.locator("#answers .answer").all()
    assert "notes.jpg was refused: not an image" in refusal.inner_text()
    for answer, (name, row) in zip(answers, sorted(predicted.items()), strict=True):
        expected = pytest.approx({each: float(row[f"p_{each}"]) for each in CLASSES}, abs=3e-6)
        names = answer.locator(".class span:first-child").all_inner_texts()
        values = [float(meter.get_attribute("value")) for meter in answer.locator("meter").all()]
        assert dict(zip(names, values, strict=True)) == expected
        assert answer.locator("h2").inner_text() == row["label"] == names[0]
        assert answer.get_by_alt_text("heat map").is_visible()
        reply = post(server, f"new/{name}").json()
        assert (reply["image_id"], reply["label"], reply["probabilities"]) == (name, row["label"], expected)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    assert [url for url in page.requested if not url.startswith(server.address)] == []


def test_an_oversized_file_costs_only_itself_and_leaves_no_old_answer(server, page):
    page.goto(server.address)
    large, small = write("large.jpg", "x" * 1_200_000), server.folder / "images/0.png"
    for _ in range(2):
        page.set_input_files("input[type=file]", [large, small])
        page.locator("#answers").get_by_text("0.png").wait_for()
        assert "large.jpg" in page.inner_text("#too-large")
        assert "like those" not in page.inner_text("#answers")  # the check for unknown images misses some
        page.set_input_files("input[type=file]", large)
        assert page.locator("#answers .answer:visible").count() == 0


def test_a_file_that_is_dropped_on_the_answers_is_answered(server, page):
    page.goto(server.address)
    page.set_input_files("input[type=file]", server.folder / "images/0.png")
    drop = """(target, bytes) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
      return target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    browser_opens_it = page.locator("#answers h2").evaluate(drop, list((server.folder / "images/1.png").read_bytes()))
    assert not browser_opens_it
    page.locator("#answers").get_by_text("dropped.png").wait_for()
    assert page.inner_text("#answers h2") == CLASSES[1]


def test_an_unfamiliar_image_is_unknown(server):
    stripes = np.indices((48, 48))[0] // 6 % 2 * 255
    save(Image.fromarray(stripes.astype(np.uint8)), "stripes.png")
    assert post(server, "stripes.png").json()["unknown"] is True
    assert post(server, server.folder / "images/0.png").json()["unknown"] is False


def test_a_bad_upload_is_refused_with_its_cause_and_the_server_goes_on(server):
    good = server.folder / "images/0.png"
    Path("cut.png").write_bytes(good.read_bytes()[:200])
    replies = [
        (post(server, write("empty.jpg", "")), 400, "empty.jpg: not an image"),
        (post(server, "cut.png"), 400, "truncated"),
        (post(server, write("just_over.jpg", "x" * 1_000_001)), 413, "limit of 1 MB"),
        (post(server, write("far_over.jpg", "x" * 20_000_000)), 413, "max_upload_mb"),
        (server.client.post("/predict", files={"photo": good.read_bytes()}), 400, "field named image"),
        (server.client.post("/predict", files=[("image", good.read_bytes())] * 2), 400, "Too many files"),
    ]
    for reply, status, cause in replies:
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.text
    assert post(server, good).json()["label"] == CLASSES[0]


def test_it_reads_no_file_and_fetches_no_address(server):
    assert server.address.startswith("http://127.0.0.1:")
    own_file, own_address = str(server.folder / "images/0.png"), f"{server.address}/config"
    for target in (own_file, "t.csv", own_address):
        assert server.client.get(f"/gradio_api/file={target}").status_code == 404
        event = {"fn_index": 0, "session_hash": "a", "data": [[{"path": target, "meta": {"_type": "gradio.FileData"}}]]}
        assert "Only files that were uploaded" in server.client.post("/gradio_api/queue/join", json=event).text
    assert server.client.get("/config").json()["analytics_enabled"] is False


@pytest.mark.parametrize("path", ["/", "/config", "/gradio_api/info"])
def test_it_answers_only_to_its_own_names(server, path):
    for host in ("localhost:7860", "LOCALHOST", "127.0.0.1:1", "[::1]:7860", "192.0.2.7"):
        assert server.client.get(path, headers={"Host": host}).status_code == 200
    for host in ("rebound.example:7860", "localhost.rebound.example", "127.0.0.1.rebound.example", "[", ""):
        reply = server.client.get(path, headers={"Host": host})
        assert reply.status_code == 421
        assert "host=NAME" in reply.text


def test_a_server_for_the_network_answers_to_the_machines_name(monkeypatch):
    from imgcls.analysis.serving.server import host_names

    monkeypatch.setattr(socket, "getfqdn", lambda: "Bench.lab.example")
    assert host_names("0.0.0.0") >= {socket.gethostname().lower(), "bench.lab.example", "localhost"}
    assert host_names("Bench") == {"bench", "localhost"}


@pytest.mark.skipif(sys.platform != "linux", reason="it is glibc that keeps the memory")
def test_the_memory_for_a_huge_image_is_given_back(server):
    Image.new("RGBA", (5000, 5000), "red").save("huge.png")
    post(server, server.folder / "images/0.png")
    before = psutil.Process(server.pid).memory_info().rss
    assert post(server, "huge.png").status_code == 200
    assert psutil.Process(server.pid).memory_info().rss - before < 50e6


@pytest.mark.parametrize("path", ["/gradio_api/upload", "/predict"])
@pytest.mark.parametrize("missing", [0, 1000])
def test_an_upload_that_is_cut_off_is_not_kept(server, path, missing):
    """The sender hangs up, or ends a request whose form has no end."""

    def kept():
        return [file for file in server.temporary.rglob("*") if file.is_file() and b"private" in file.read_bytes()]

    form = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.png"\r\n\r\n' + b"private" * 50_000
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b\r\n"
    with socket.create_connection(("127.0.0.1", server.client.base_url.port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(form) + missing}\r\n\r\n".encode() + form)
        time.sleep(0.3)
    deadline = time.monotonic() + 5
    while post(server, server.folder / "images/0.png") and kept():
        assert time.monotonic() < deadline


def test_a_tiff_with_a_damaged_header_is_refused(server):
    Path("bad.tif").write_bytes(b"II*\0\x08\0\0\0\x01\0\x01\x01\x03\0\x01\0\0\0\x08\0\0\0\0\0\0\0")
    assert post(server, "bad.tif").status_code == 400


def test_a_port_in_use_and_other_mistakes(trained):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in cli("serve", f"checkpoint={trained}", f"port={port}", status=2)
    assert "up to 65535" in cli("serve", f"checkpoint={trained}", "port=70000", status=2)
    assert "checkpoint is not set" in cli("serve", "port=0", status=2)


@pytest.mark.parametrize(
    ("header", "labels", "task"),
    [("a,b", ["1,1", "0,1"], "multilabel"), ("y", ["0.5", "2.5"], "regression"), ("y", ["a", "b"], "binary")],
)
def test_every_task_and_an_ensemble(header, labels, task):
    loose_images("images", [f"i{number}.png" for number in range(16)])
    write("t.csv", f"id,{header}\n" + "".join(f"i{number},{labels[number % 2]}\n" for number in range(16)))
    run = train("data=csv", "data.table=t.csv", "data.images=images", "model=small_cnn", f"data.task={task}")
    predictor = Predictor([run, run / "checkpoints/last.ckpt"])
    answer = ServedModel(predictor).answer(Path("images/i0.png"), with_pictures=True)
    assert answer["label"] == predictor.predict("images/i0.png")["label"][0]
    shown = render("answers.html", answers=[{"name": "i0", **answer}], tasks=predictor.tasks, top=5, left_out=0)
    assert 'alt="heat map"' in shown
    assert shown.count("<meter") == len(predictor.classes)


def test_a_cross_validation_and_a_checkpoint_on_its_own(data, photos, jobs_in_process):
    folds = train(*data, "data.folds=2", "model=small_cnn", command="crossval")
    image = photos / "test/cat/0.png"
    cli("predict", f"checkpoint={folds}", f"input={image}", "unknown=true", "probabilities=true")
    (row,) = rows("predictions.csv")
    answer = ServedModel(Predictor(folds)).answer(image)
    assert answer["probabilities"] == {name: float(row[f"p_{name}"]) for name in ("cat", "dog", "owl")}
    assert answer["unknown"] is (row["unknown"] == "1")

    model = ServedModel(Predictor(shutil.copy(folds / "fold_0/checkpoints/best.ckpt", "alone.ckpt")))
    assert model.answer(image)["unknown"] is None
    assert "cannot tell whether an image is unknown" in str(make_page(model, "alone", top=5).config)


def test_the_heat_map_ignores_what_lowers_every_class_alike(trained, photos):
    model, image = ServedModel(Predictor(trained)), photos / "test/cat/0.png"

    def heat():
        address = model.answer(image, with_pictures=True)["heat"]
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.split(",")[1]))), float)

    before = heat()
    model.classifier.head.weight.data -= 5  # the probabilities stay the same
    assert abs(heat() - before).mean() < 1
