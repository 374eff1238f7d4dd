"""The script and the page answer as `predict` does."""

import http.server
import shutil
import struct
import subprocess
import sys
import threading
import venv
import zlib
from contextlib import chdir, contextmanager, suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import tifffile
from helpers import ROOT, cli, picture, rows, save, train, write
from pets import write_pets
from PIL import Image, ImageCms

from imgcls.errors import UserError
from imgcls.images.picture import BadImageError, loses_bands
from imgcls.images.reader import read_image
from imgcls.inference.shipping import web_runtime
from imgcls.inference.shipping.templates import predict as script
from imgcls.system.file_names import IMAGE_SUFFIXES


def ordinary_files(folder="photos"):
    colour, exif = picture(3, size=(48, 32)), Image.Exif()
    exif[274] = 6
    clear = colour.convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 20, 32))
    faint = colour.convert("RGBA")
    faint.putalpha(90)
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"xXYZ").replace(b"gXYZ", b"rXYZ").replace(b"xXYZ", b"gXYZ")  # red shows as green
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "mine".encode("utf-16-be"))
    return [
        save(picture(4, 1, (700, 300)), f"{folder}/sideways.jpg", exif=exif),
        save(colour, f"{folder}/profile.jpg", icc_profile=swapped),
        save(colour.convert("L"), f"{folder}/=grey.png"),
        save(colour.quantize(9), f"{folder}/palette.png", transparency=2),
        save(clear, f"{folder}/clear.png"),
        save(faint, f"{folder}/faint.png"),
        write(f"{folder}/page.jpg", "<html>Not found</html>"),
    ]


def unusual_files():
    """Those that the script reads, and those that it may leave to `predict`."""
    colour, deep = picture(3, size=(12, 8)), np.random.default_rng(0).integers(0, 4096, (8, 12, 4), dtype=np.uint16)
    deep[..., 3] = 65535 * (deep[..., 3] > 999)
    cv2.imwrite("colour.png", deep[..., :3])
    cv2.imwrite("alpha.png", deep)
    lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in deep[..., 2:])
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 12, 8, 16, 4, 0, 0, 0), b"IDAT" + zlib.compress(lines), b"IEND"]
    packed = [struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks]
    Path("grey_alpha.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))
    grey = deep[..., 0]
    save(Image.fromarray(grey), "grey.png", transparency=int(grey[0, 0]))
    save(colour.convert("CMYK"), "cmyk.jpg")
    save(colour, "frames.gif", save_all=True, append_images=[picture(4, size=(12, 8))])
    save(colour, "plain.tif", tiffinfo={274: 6})
    tifffile.imwrite("grey.tif", grey, byteorder=">", extratags=[(274, "H", 1, 8)])
    tifffile.imwrite("signed.tif", grey.astype(np.int16) - 99)
    tifffile.imwrite("float.tif", grey.astype(np.float32) / 4096)
    read = sorted(Path().glob("*.*"))
    tifffile.imwrite("big_endian.tif", grey.astype(np.float32) / 4096, byteorder=">", compression="zlib")
    tifffile.imwrite("inverted.tif", grey, photometric="miniswhite")
    tifffile.imwrite("colour.tif", deep[..., :3], photometric="rgb")
    tifffile.imwrite("pages.tif", np.moveaxis(deep, 2, 0), photometric="minisblack")
    tifffile.imwrite("infrared.tif", (deep >> 4).astype(np.uint8), photometric="rgb", extrasamples=[0])
    return read, sorted(set(Path().glob("*.*")) - set(read))


@pytest.mark.parametrize(
    "about",
    [{}, {"value_range": (100.0, 4001.0)}, {"decode_size": (128, 128)}, {"bands": (3, 1), "value_range": (0, 4096)}],
)
def test_the_script_reads_the_pixels_that_predict_does_or_refuses(about):
    def refuse(loss):
        if loses_bands(loss):
            raise BadImageError(loss)

    assert set(script.SUFFIXES) == IMAGE_SUFFIXES
    read, may_refuse = unusual_files()
    for file in [*ordinary_files(), *read, *may_refuse]:
        ours = theirs = None
        with suppress(BadImageError):
            ours = read_image(file, about.get("decode_size"), about.get("value_range"), about.get("bands", ()), refuse)
        with suppress(ValueError, OSError):
            theirs = script.read_picture(file, about | {"allows_loss": False})
        if theirs is None:
            assert ours is None or file in may_refuse, file
        else:
            assert ours and np.array_equal(theirs.transpose(1, 2, 0), ours.pixels), file


@pytest.fixture(scope="module")
def pets_run(tmp_path_factory, own_cache):
    """Every kind of task, and both kinds of input column."""
    folder = tmp_path_factory.mktemp("pets")
    with chdir(folder):
        keys = ["data.targets={kind:multiclass,step:ordinal,size:regression,tags:multilabel}", "data.resize=crop"]
        return train(*write_pets(folder, 40), *keys, "data.input_columns=[site,dose]", "optimizer.lr=0.02")


def assert_same_table(path, tolerance):
    found, expected = rows(path), rows("predictions.csv")
    assert [list(row) for row in found] == [list(row) for row in expected]
    for row, wanted in zip(found, expected, strict=True):
        for title, cell in wanted.items():
            is_number = cell and (title == "size" or "confidence" in title or "p_" in title)
            got, cell = (
                (float(row[title]), pytest.approx(float(cell), tolerance, tolerance))
                if is_number
                else (row[title], cell)
            )
            assert got == cell, (row["image_id"], title)


def ask_predict(run, cells):
    files = ordinary_files()
    lines = [f"{file.name};{cells[at % len(cells)]}" for at, file in enumerate(files)]
    write("asked.csv", "\n".join(["file;Site;dose", *lines]))
    cli("predict", f"checkpoint={run}", "input=asked.csv", "images=photos", "probabilities=true", status=2)
    return files


@pytest.mark.download
def test_the_shipped_folder_runs_in_an_empty_environment(pets_run):
    ask_predict(pets_run, ["WEST ;1.049,5", "east.;n/a", "north;-999"])
    cli("export", f"checkpoint={pets_run}", "format=python", "output=shipped")
    assert "| validation | 8 | size: mae |" in Path("shipped/README.md").read_text("utf-8")
    session = onnxruntime.InferenceSession("shipped/model.onnx")
    feed = {"images": np.zeros((3, 3, 1, 1), np.uint8), "dose": np.zeros(3, np.float32)}
    typed, plain, empty = session.run(None, feed | {"site": np.array(["West", "west", ""], object)})[0].tolist()
    assert typed == pytest.approx(plain, abs=1e-6) != empty

    venv.create("empty")
    python = Path("empty", "Scripts" if sys.platform == "win32" else "bin", "python").absolute()
    install = ["install", "--no-compile", "-r", "shipped/requirements.txt", "-c", ROOT / "constraints.txt"]
    done = subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], capture_output=True, text=True)
    if done.returncode and "Retrying" in done.stderr:
        pytest.skip("there is no connection to a package index")
    assert not done.returncode, done.stderr

    def run(*words):
        return subprocess.run([python, "-E", *words], capture_output=True, text=True)

    assert all(run("-c", f"import {name}").returncode for name in ("torch", "cv2", "imgcls"))
    done = run("shipped/predict.py", "asked.csv", "--images", "photos", "--output", "answers.csv")
    assert (done.returncode, "2 images could not be read" in done.stderr) == (2, True), done.stderr
    assert_same_table("answers.csv", 1e-3)
    assert "needs the column site" in run("shipped/predict.py", "photos").stderr
    mine = write("answers.csv", "my own labels").read_bytes()
    run("shipped/predict.py", "asked.csv", "--output", "answers.csv")
    assert Path("answers.kept-1.csv").read_bytes() == mine


def test_a_script_that_cannot_read_the_runs_files_is_not_shipped():
    for at in range(12):
        Path(folder := f"scans/{at % 2}").mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(f"{folder}/{at}.tif", np.asarray(picture(at, at % 2), np.uint16) * 9, photometric="rgb")
    run = train("data=folder", "data.root=scans")
    assert "0/0.tif: only `imgcls predict` reads" in cli("export", f"checkpoint={run}", "format=python", status=2)
    assert "a browser does not decode" in cli("export", f"checkpoint={run}", "format=web", status=2)
    assert not Path("shipped").exists()
    write("project/README.md", "mine")
    assert "has its own README.md" in cli("export", f"checkpoint={run}", "format=python", "output=project", status=2)


@contextmanager
def serving(folder):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.download
def test_the_page_answers_with_int8_and_asks_no_other_host(pets_run, page):
    files = ask_predict(pets_run, ["west;1049.5"])
    try:
        web_runtime.write_runtime(Path())
    except UserError as error:
        assert "checksum" not in str(error)
        pytest.skip(str(error))
    cli("export", f"checkpoint={pets_run}", "format=web", "output=site", "quantize=int8", "max_score_loss=1")
    page.set_viewport_size({"width": 360, "height": 700})
    with serving("site") as address:
        page.goto(address)
        page.get_by_label("site").select_option("west")
        page.get_by_label("dose").fill("1049.5")
        page.set_input_files("#files", files)
        with page.expect_download() as download:
            page.click("#download")
    assert page.inner_text("#status") == "5 answered, 2 could not be read"
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert all(url.startswith(address) for url in page.requested)
    assert_same_table(download.value.path(), 0.03)


def test_a_runtime_with_another_checksum_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("IMGCLS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(shutil, "which", lambda _: None)
    write(f"registry/onnxruntime-web/-/onnxruntime-web-{web_runtime.VERSION}.tgz", "something else")
    with serving("registry") as address, pytest.raises(UserError, match="its checksum differs"):
        monkeypatch.setenv("npm_config_registry", address)
        web_runtime.write_runtime(tmp_path)
