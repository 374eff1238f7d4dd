"""Deep images, pages, bands and DICOM."""

import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from helpers import class_folders, cli, column, forgetful, log_of, metrics, picture, refused, rows, save, train
from PIL import Image, ImageCms

import imgcls
from imgcls.images.reader import read_for, read_image
from imgcls.inference.deployed import Deployed
from imgcls.inference.export import metadata

tifffile, pydicom = pytest.importorskip("tifffile"), pytest.importorskip("pydicom")
FOLDER = ["data=folder", "data.root=photos"]


def scene(number):
    """Values from about 0 to 100 in the class "dim", and from 100 to 200 in "lit"."""
    return np.asarray(picture(number))[..., 1] + 100.0 * (number % 2)


def write_set(write_one, suffix):
    for number in range(12):
        path = Path("photos", ["dim", "lit"][number % 2], f"{number}{suffix}")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_one(str(path), scene(number))


def hot(values):
    values = values.astype(np.uint16)
    values[0, :5] = values[10:13, 10:13] = values[20, 7] = 65535
    return values


def write_dicom(path, values, kind="MONOCHROME2", **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(values.astype(np.uint16), kind, 12)
    dataset.update(tags)
    dataset.save_as(path, enforce_file_format=True)


def contrast(run, suffix):
    preprocess = imgcls.load(run).members[0].classifier.preprocess
    dim, lit = (read_for(f"photos/{name}{suffix}", preprocess).pixels.mean() for name in ("dim/0", "lit/1"))
    return lit - dim


DEEP = {
    "12-bit grey": (".png", lambda path, values: cv2.imwrite(path, (values + 1000).astype(np.uint16))),
    "12-bit colour": (".png", lambda path, values: cv2.imwrite(path, np.dstack([values * 4] * 3).astype(np.uint16))),
    "hot pixels": (".png", lambda path, values: cv2.imwrite(path, hot(values + 1000))),
    "thermal": (".tif", lambda path, values: tifffile.imwrite(path, (values + 30_000).astype(np.uint16))),
    "float": (".tif", lambda path, values: tifffile.imwrite(path, values.astype(np.float32))),
    "signed": (".tif", lambda path, values: tifffile.imwrite(path, (values - 500).astype(np.int16))),
    "colour planes": (
        ".tif",
        lambda path, values: tifffile.imwrite(path, np.stack([values / 1e4] * 3), photometric="rgb"),
    ),
    "DICOM": (".dcm", lambda path, values: write_dicom(path, values * 2 + 300)),
}


@pytest.mark.parametrize("kind", DEEP)
def test_deep_images_keep_their_contrast_in_training_and_prediction(kind):
    suffix, write_one = DEEP[kind]
    write_set(write_one, suffix)
    run = train(*FOLDER)
    assert "data.value_range=[" in log_of(run)
    assert contrast(run, suffix) > 90
    cli("predict", f"checkpoint={run}", "input=photos", "probabilities=true")
    cli("evaluate", f"checkpoint={run}", "run_dir=scored")
    for path in ("predictions.csv", "scored/predictions/val.csv"):
        for image_id, share in column(run / "predictions/val.csv", "p_lit").items():
            assert float(column(path, "p_lit")[image_id]) == pytest.approx(float(share), abs=2e-6)


def test_the_scale_is_exported_and_a_stock_trainer_keeps_to_it():
    write_set(*DEEP["12-bit grey"][::-1])
    run = train(*FOLDER, "data.value_range=[900,1400]")
    model = imgcls.load(run)
    assert metadata(Deployed(model.members, model.tasks))["value_range"] == [900, 1400]
    data, module = (
        imgcls.FolderDataModule("photos"),
        imgcls.ClassifierModule.load_from_checkpoint(run / "checkpoints/best.ckpt"),
    )
    pl.Trainer(logger=False, enable_progress_bar=False).validate(module, data, verbose=False)
    assert data.prepared.preprocess.value_range == (900, 1400)
    assert "lower value first" in refused(*FOLDER, "data.value_range=[5,1]")


def test_a_checkpoint_without_a_scale_reads_as_before_and_warns(trained):
    content = torch.load(trained / "checkpoints/best.ckpt", weights_only=True)
    for name in ("value_range", "bands"):
        del content["classifier"]["preprocess"][name]
    del content["classifier"]["spec"]["decisions"]
    torch.save(content, "old.ckpt")
    values = (scene(1) * 16).astype(np.uint16)
    save(Image.fromarray(values), "new/deep.png")
    save(Image.fromarray(np.rint(values / 257).astype(np.uint8)), "new/plain.png")
    assert "Nearly all of the picture" in cli("predict", "checkpoint=old.ckpt", "input=new", "probabilities=true")
    assert len(set(column("predictions.csv", "p_cat").values())) == 1


def test_ordinary_16_bit_photos_stay_as_a_viewer_shows_them():
    write_set(lambda path, values: cv2.imwrite(path, ((values + 40) * 257).astype(np.uint16)), ".png")
    assert "data.value_range=[0,65535]" in log_of(train(*FOLDER))


def write_pages(path, values):
    pages = np.stack([np.full_like(values, 120), values, values])
    tifffile.imwrite(path, pages.astype(np.uint8), imagej=True, metadata={"axes": "CYX"})


def write_bands(count, extra):
    def write_one(path, values):
        bands = np.dstack([values] * 3 + [values % 12] * (count - 3)).astype(np.uint8)
        kind = "rgb" if count == 4 else "minisblack"
        tifffile.imwrite(path, bands, photometric=kind, planarconfig="contig", extrasamples=extra)

    return write_one


@pytest.mark.parametrize(
    ("write_one", "loss"),
    [(write_pages, "first of 3 pages"), (write_bands(4, [2]), "alpha channel"), (write_bands(4, [0]), "3 of 4 bands")],
)
def test_lost_content_is_named_by_every_command_and_bands_recover_it(write_one, loss):
    write_set(write_one, ".tif")
    assert all(text in refused(*FOLDER) for text in (loss, "data.bands="))
    keys = [*FOLDER, "data.on_lost_content=warn", "data.val_fraction=0"]  # every first page is the same
    run = forgetful(train(*keys))
    assert loss in log_of(run)
    assert loss in cli("check", *keys, "data.image_size=8")
    assert loss in cli("evaluate", f"checkpoint={run}")
    assert cli("predict", f"checkpoint={run}", "input=photos").count(loss) == 1
    run = train(*FOLDER, "data.bands=[1,2,3]")
    assert loss not in log_of(run) + cli("predict", f"checkpoint={run}", "input=photos")
    assert contrast(run, ".tif") > 50


def test_thirteen_bands_are_refused_until_three_are_chosen():
    write_set(write_bands(13, [0] * 12), ".tif")
    assert all(word in refused(*FOLDER) for word in ("13 bands", "data.bands="))
    assert "band 14" in refused(*FOLDER, "data.bands=[14]")
    assert metrics(train(*FOLDER, "data.bands=[3,2,1]"))["classes"] == ["dim", "lit"]


def test_a_cut_out_and_a_thumbnail_page_lose_nothing():
    class_folders("photos")
    icon = Image.new("RGBA", (40, 32))
    icon.paste(picture(5, size=(6, 6)), (9, 9))
    save(icon, "photos/cat/icon.png")
    save(picture(6), "photos/cat/scan.tif", save_all=True, append_images=[picture(6, size=(8, 8))])
    cli("check", *FOLDER, "data.image_size=8", "run_dir=checked")
    assert rows("checked/findings.csv") == []


def test_dicom_is_shown_through_its_window_and_the_right_way_round():
    values = np.array([[1000, 1064, 1200]])  # -24, 40 and 176 Hounsfield units
    tags = {"RescaleSlope": 1, "RescaleIntercept": -1024, "WindowCenter": 40, "WindowWidth": 80}
    write_dicom("ct.dcm", values, **tags)
    write_dicom("inverted", values, "MONOCHROME1", **tags)
    assert read_image("ct.dcm", None, (0, 9)).pixels[0, :, 0].tolist() == pytest.approx([0, 128, 255], abs=2)
    assert read_image("inverted").pixels[0, :, 0].tolist() == pytest.approx([255, 127, 0], abs=2)


def test_damaged_files_of_instruments_are_listed():
    write_set(write_dicom, ".dcm")
    write_bands(13, [0] * 12)("photos/dim/bands.tif", scene(0))
    for name in ("0.dcm", "bands.tif"):
        whole = Path("photos/dim", name).read_bytes()
        for size in (6, 140, 300, len(whole) // 2):
            Path("photos/dim", f"cut{size}{name}").write_bytes(whole[:size])
    assert len(rows(train(*FOLDER, "data.on_bad_image=skip") / "skipped.csv")) == 9


def test_dicom_without_the_extra_says_what_to_install(monkeypatch):
    write_set(write_dicom, ".dcm")
    monkeypatch.setitem(sys.modules, "pydicom", None)
    monkeypatch.delitem(sys.modules, "imgcls.images.dicom", raising=False)
    assert ".[formats]" in refused(*FOLDER)


RAMP = np.add.outer(np.arange(64), np.arange(64)) / 126


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ((RAMP * 65535).astype(">f4"), {"byteorder": ">", "compression": "zlib"}),
        ((RAMP * 32767).astype(">i2"), {"byteorder": ">", "compression": "zlib"}),
        (np.stack([RAMP * 65535] * 3).astype("u2"), {"photometric": "rgb", "planarconfig": "separate"}),
        (((1 - RAMP) * 65535).astype("u2"), {"photometric": "miniswhite"}),
        ((RAMP * 65535).astype("u2"), {"compression": "lzw", "tile": (16, 16)}),
    ],
)
def test_deep_tiffs_of_every_kind(values, options):
    tifffile.imwrite("ramp.tif", values, **options)
    pixels = read_image("ramp.tif", value_range=(0, float(values.max()))).pixels
    assert abs(pixels - 255 * RAMP[..., None]).max() <= 1


def test_a_colour_profile_is_applied():
    # sRGB's own profile under another name, with its red and blue exchanged.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    profile = profile.replace("sRGB".encode("utf-16-be"), "mine".encode("utf-16-be"))
    for name, content, expected in (
        ("a.png", profile, (0, 0, 255)),
        ("a.jpg", profile, (0, 0, 255)),
        ("b.png", b"cut", (255, 0, 0)),
    ):
        save(Image.new("RGB", (8, 8), "red"), name, icc_profile=content)
        assert read_image(name).pixels[0, 0].tolist() == pytest.approx(expected, abs=3)


def test_an_enhanced_dicom_has_its_window_in_a_group_and_bands_choose_frames():
    window, group = pydicom.Dataset(), pydicom.Dataset()
    window.WindowCenter, window.WindowWidth = 500, 200
    group.FrameVOILUTSequence = [window]
    frames = np.stack([np.full((8, 8), value) for value in (400, 500, 600)])
    write_dicom("scan.dcm", frames, SharedFunctionalGroupsSequence=[group])
    assert read_image("scan.dcm", bands=(3, 1, 2)).pixels[0, 0].tolist() == pytest.approx([255, 0, 128], abs=1)
    losses = []
    read_image("scan.dcm", on_loss=losses.append)
    assert "data.bands=[2]" in losses[0]


def test_lossless_jpeg_dicom():
    values = (RAMP * 4095).astype(np.uint16)
    write_dicom("plain.dcm", values)
    dataset = pydicom.dcmread("plain.dcm")
    packed = pytest.importorskip("imagecodecs").jpeg8_encode(values, lossless=True, predictor=1, bitspersample=12)
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = (
        pydicom.encaps.encapsulate([packed]),
        pydicom.uid.JPEGLosslessSV1,
    )
    dataset["PixelData"].VR = "OB"
    dataset.save_as("packed.dcm")
    assert np.array_equal(read_image("packed.dcm").pixels, read_image("plain.dcm").pixels)


def test_lost_frames_are_refused_in_training_and_in_prediction(trained):
    class_folders("photos")
    save(picture(1), "photos/cat/moving.gif", save_all=True, append_images=[picture(2)])
    assert "data.on_lost_content=warn" in refused(*FOLDER)
    assert "moving.gif" in log_of(train(*FOLDER, "data.on_lost_content=warn"))
    assert "first frame" in cli("predict", f"checkpoint={trained}", "input=photos", status=2)
    cli("predict", f"checkpoint={trained}", "input=photos", "data.on_lost_content=warn")
    assert column("predictions.csv", "label")["cat/moving.gif"]
