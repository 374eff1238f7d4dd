"""A file with a damaged header is a bad image like any other, in every format."""

import io
from pathlib import Path

import numpy as np
import pytest
from helpers import class_folders, cli, picture, refused, rows, train
from PIL import Image

from imgcls.data.store.images import decode
from imgcls.spec import Preprocess

tifffile, pydicom = pytest.importorskip("tifffile"), pytest.importorskip("pydicom")
pytestmark = pytest.mark.filterwarnings("ignore")  # the decoders' remarks on the damage
PILLOW = {".jpg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".tif": "TIFF", ".bmp": "BMP", ".gif": "GIF"}
PILLOW |= {".ppm": "PPM", ".jp2": "JPEG2000", ".avif": "AVIF"}
KINDS = [*PILLOW, "-deep.png", "-deep.tif", "-bands.tif", "-tiled.tif", ".dcm"]


def sound(kind):
    file, deep = io.BytesIO(), np.asarray(picture(0)).astype(np.uint16) * 257
    if kind in PILLOW:
        picture(0).save(file, PILLOW[kind])
    elif kind == "-deep.png":
        Image.fromarray(deep[..., 0]).save(file, "PNG")
    elif kind == ".dcm":
        dataset = pydicom.Dataset()
        dataset.SOPClassUID, dataset.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
        dataset.set_pixel_data(deep[..., 0].copy(), "MONOCHROME2", 16, generate_instance_uid=False)
        dataset.save_as(file, enforce_file_format=True)
    elif kind == "-bands.tif":
        tifffile.imwrite(file, deep[..., :2] / 65535, photometric="minisblack", planarconfig="contig")
    else:
        tifffile.imwrite(file, deep, **({"tile": (16, 16), "compression": "zlib"} if kind == "-tiled.tif" else {}))
    return file.getvalue()


def damaged(kind, count):
    content, random = sound(kind), np.random.default_rng(0)
    header = range(128, 520) if kind == ".dcm" else range(min(len(content), 220))
    for _ in range(count):
        changed = bytearray(content)
        for at in random.choice(header, random.integers(1, 4)):
            changed[at] = random.choice([0, 1, 2, 255, random.integers(256)])
        yield bytes(changed)


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_read_or_refused(kind):
    if kind in PILLOW and kind not in Image.registered_extensions():
        pytest.skip("this Pillow lacks the format")
    path, errors = Path(f"image{kind}"), []
    for content in (sound(kind), *damaged(kind, 100)):
        path.write_bytes(content)
        errors.append(decode(str(path), Preprocess((8, 8)), [(8, 8)])[0].error)
    assert errors[0] == ""
    assert any(errors)


def test_the_commands_go_on_or_name_the_file(trained):
    class_folders("photos")
    for number, content in enumerate(damaged("-tiled.tif", 100)):
        Path(f"photos/cat/{number}.tif").write_bytes(content)
    assert "cannot be read" in refused("data=folder", "data.root=photos")
    assert rows(train("data=folder", "data.root=photos", "data.on_bad_image=skip") / "skipped.csv")
    cli("predict", f"checkpoint={trained}", "input=photos", "data.on_bad_image=skip")
    assert len(rows("predictions.csv")) == 112
