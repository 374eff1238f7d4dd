"""Input just past each stated limit, at its real size, is refused with little memory to spare."""

import struct
import sys
import zlib
from pathlib import Path

import psutil
import pytest
from helpers import class_folders, refused, write

from imgcls.data.editing.edits import MAX_CLASSES
from imgcls.data.preparing.preprocessing import MAX_IMAGE_SIDE
from imgcls.images.picture import MAX_PIXELS
from imgcls.spec import MAX_IMAGES, MAX_TABLE_BYTES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's memory")
FOLDER = ["data=folder", "data.root=photos"]
TABLE = ["data=csv", "data.table=t.csv", "data.images=photos"]


@pytest.fixture(autouse=True)
def only_300_mb_more(trained):
    """A run comes first, so that its imports and threads do not count."""
    import resource

    class_folders("photos")
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 300_000_000, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, before)


def test_the_cap_holds():
    with pytest.raises(MemoryError):
        bytearray(2_000_000_000)


def test_images():
    write("t.csv", "id,label\n" + "cat/0.png,cat\n" * (MAX_IMAGES + 1))
    assert "over 5,000,000 images" in refused(*TABLE)


def test_a_tables_size():
    with open("t.csv", "wb") as file:
        file.truncate(MAX_TABLE_BYTES + 1)
    assert "limit of 500 MB" in refused(*TABLE)


def test_classes():
    for number in range(MAX_CLASSES - 1):
        write(f"photos/{number}/0.png", "")
    assert "10,001 classes are over the limit" in refused(*FOLDER)


def test_an_images_pixels():
    """A PNG that claims the size in its header."""
    content = bytearray(Path("photos/cat/0.png").read_bytes())
    content[16:24] = struct.pack(">II", 10_000, MAX_PIXELS // 10_000 + 1)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    Path("photos/cat/0.png").write_bytes(content)
    assert "250 megapixels" in refused(*FOLDER)


def test_the_image_size():
    assert "from 1 to 4096" in refused(*FOLDER, f"data.image_size={MAX_IMAGE_SIDE + 1}")
