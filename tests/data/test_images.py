import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import class_folders, cli, column, log_of, metrics, picture, refused, rows, save, train, weights, write
from PIL import Image

from imgcls.data.store import memory_images
from imgcls.images.reader import read_image

FOLDER = ["data=folder", "data.root=photos"]


def odd_files():
    """Each file, and the picture that a viewer shows for it."""
    colour = picture(3, size=(48, 32))
    grey, palette = colour.convert("L"), colour.quantize(200)
    other, exif = picture(4, size=(48, 32)).convert("L"), Image.Exif()
    exif[274] = 6
    clear = colour.convert("RGBA")
    clear.paste((0, 0, 0, 0), (0, 0, 20, 32))
    on_white = colour.copy()
    on_white.paste("white", (0, 0, 20, 32))
    return {
        save(colour.rotate(90, expand=True), "odd/sideways.jpg", exif=exif, quality=98, subsampling=0): colour,
        save(grey, "odd/grey.png"): grey,
        save(other.rotate(90, expand=True), "odd/turned.tif", exif=exif): other,
        save(palette, "odd/palette.png"): palette,
        save(palette, "odd/animated.gif"): palette,
        save(colour.convert("CMYK"), "odd/cmyk.jpg", quality=98): colour,
        save(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "odd/deep.png"): grey,
        save(clear, "odd/clear.png"): on_white,
        save(colour, "odd/really_png.jpg", format="PNG"): colour,
        save(colour.resize((1, 1)), "odd/dot.png"): colour.resize((1, 1)),
        save(colour.resize((200, 10)), "odd/strip.png"): colour.resize((200, 10)),
    }


def test_every_kind_of_file_gives_what_a_viewer_shows(trained):
    for path, shown in odd_files().items():
        assert abs(read_image(path).pixels.astype(int) - np.asarray(shown.convert("RGB"))).mean() < 1.5, path
        save(shown.convert("RGB"), f"plain/{path.stem}.png")
    for folder in ("odd", "plain"):
        cli("predict", f"checkpoint={trained}", f"input={folder}", f"output={folder}.csv", "probabilities=true")
    odd, plain = ([float(row["p_cat"]) for row in rows(f"{folder}.csv")] for folder in ("odd", "plain"))
    assert odd == pytest.approx(plain, abs=0.02)


def test_mixed_kinds_train_together():
    odd_files()
    Path("odd").rename(class_folders("photos") / "odd")
    assert len(rows(train(*FOLDER) / "split.csv")) == 23


def break_files(folder):
    whole = save(picture(1, size=(200, 200)), f"{folder}/cut.jpg").read_bytes()
    Path(folder, "cut.jpg").write_bytes(whole[: len(whole) // 2])
    write(f"{folder}/empty.png", "")
    write(f"{folder}/page.jpg", "<html>Not found</html>")
    png = bytearray(save(picture(1), f"{folder}/huge.png").read_bytes())
    png[16:24] = struct.pack(">II", 20_000, 20_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    Path(folder, "huge.png").write_bytes(png)
    return ["cut.jpg", "empty.png", "huge.png", "page.jpg"]


def test_bad_files_are_refused_or_skipped_by_every_command():
    class_folders("photos")
    names = break_files("photos/cat")
    ids = [f"cat/{name}" for name in names]
    message = refused(*FOLDER)
    assert all(word in message for word in [*names, "250 megapixels", "data.on_bad_image=skip"])
    run = train(*FOLDER, "data.on_bad_image=skip")
    assert list(column(run / "skipped.csv", "reason")) == ids
    assert len(rows(run / "split.csv")) == 12

    assert "cut.jpg" in cli("evaluate", f"checkpoint={run}", *FOLDER, status=2)
    cli("evaluate", f"checkpoint={run}", *FOLDER, "data.on_bad_image=skip", "run_dir=scored")
    assert (metrics("scored")["test"]["count"], metrics("scored")["test"]["left_out"]) == (2, 10)

    for keys, status in (([], 2), (["data.on_bad_image=skip"], 0)):
        cli("predict", f"checkpoint={run}", "input=photos", *keys, status=status)
        labels = column("predictions.csv", "label")
        assert (len(labels), [name for name in labels if not labels[name]]) == (16, ids)

    cli("check", *FOLDER, "run_dir=checked", status=2)
    assert column("checked/findings.csv", "kind") == dict.fromkeys(ids, "unreadable")
    assert len(rows(train(*FOLDER, "data.exclude=checked/exclude.txt") / "split.csv")) == 12


def test_the_default_resize_sees_the_edge_of_a_wide_photo():
    for colour, name in enumerate(("red", "green")):
        for number in range(10):
            image = picture(number + 10 * colour, 2, (200, 20))
            image.paste(picture(number, colour, (24, 20)))
            save(image, f"photos/{name}/{number}.png")
    run = train(*FOLDER, "trainer.max_epochs=8", "augment=none", "optimizer.lr=0.01")
    assert metrics(run)["val"]["accuracy"] == 1


def test_every_cache_gives_the_same_model(data):
    disk, *others = (weights(train(*data, f"data.cache={kind}")) for kind in ("disk", "memory", "none"))
    assert all((other[name] == disk[name]).all() for other in others for name in disk)


def test_the_cache_notices_a_changed_or_added_image():
    class_folders("photos")
    assert "built" in log_of(train(*FOLDER))
    assert "reused" in log_of(train(*FOLDER))
    save(picture(77), "photos/cat/0.png")
    assert "built" in log_of(train(*FOLDER))
    save(picture(78), "photos/cat/new.png")
    assert "cat/new.png" in column(train(*FOLDER) / "split.csv", "split")


def test_data_larger_than_memory_trains_from_disk(data, monkeypatch):
    monkeypatch.setattr(memory_images, "usable_memory", lambda: 1000)
    assert "Image cache:" in log_of(train(*data))
    assert "data.cache=disk" in refused(*data, "data.cache=memory")
