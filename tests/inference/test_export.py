import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import cli, picture, rows, train
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import imgcls
from imgcls.commands import export as command
from imgcls.images.reader import read_image
from imgcls.images.resizing import fit_image, prepare_image
from imgcls.inference import export, predictor
from imgcls.inference.resizer import Resizer


@pytest.mark.parametrize(
    "model", ["small_cnn data.channels=1", "resnet18", "efficientnet_b0", "timm model.name=test_vit"]
)
def test_onnx_gives_the_checkpoints_probabilities(data, photos, model):
    run = train(*data, *f"model={model}".split(), "model.pretrained=false", "data.image_size=[32,48]")
    assert "Largest difference" in cli("export", f"checkpoint={run}", "format=onnx", "output=model.onnx")
    session, files = onnxruntime.InferenceSession("model.onnx"), sorted(photos.glob("test/*/*.png"))
    loaded = imgcls.load(run, precision="32-true")
    pixels = np.stack([prepare_image(read_image(f).pixels, loaded.members[0].classifier.preprocess) for f in files])
    expected = loaded.predict(files)
    assert (
        abs(session.run(None, {"images": pixels.transpose(0, 3, 1, 2)})[0] - expected.iloc[:, 3:].values).max() < 1e-4
    )
    about = session.get_modelmeta().custom_metadata_map
    assert (json.loads(about["classes"]), about["image_size"], about["resize"]) == (
        loaded.classes,
        "[32, 48]",
        "stretch",
    )


@given(
    st.tuples(st.integers(1, 70), st.integers(1, 70)),
    st.sampled_from([(8, 8), (12, 20), (35, 5)]),
    st.sampled_from(["stretch", "pad", "crop"]),
    st.sampled_from([1, 3]),
)
@example((16, 16), (8, 8), "stretch", 3)
def test_the_exports_resizing_is_that_of_training(old, size, resize, channels):
    pixels = np.random.default_rng(0).integers(0, 256, (*old, 3), dtype=np.uint8)
    ours = Resizer(size, resize, channels)(torch.tensor(pixels).permute(2, 0, 1)[None])[0].permute(1, 2, 0)
    assert abs(ours.numpy().astype(int) - fit_image(pixels, size, resize, channels)).max() <= 1


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
def test_a_blend_resizes_for_each_member_and_may_outgrow_one_file(data, trained, monkeypatch):
    blend = [trained, train(*data, "data.image_size=[12,20]", "data.resize=pad", "data.channels=1")]
    monkeypatch.setattr(export, "MOST_ONNX_BYTES", 1000)
    for output in ("model.onnx", "model.pt"):
        assert "images of the run" in cli("export", f"checkpoint=[{blend[0]},{blend[1]}]", f"output={output}")
    assert Path("model.onnx.data").exists()
    session, traced = onnxruntime.InferenceSession("model.onnx"), torch.jit.load("model.pt")
    for size in [(300, 77), (5, 9)]:
        image = Image.blend(picture(0, 0, size), picture(1, 1, size), 0.5)
        expected = pytest.approx(imgcls.load(blend).predict(image).iloc[0, 3:].tolist(), abs=1e-3)
        pixels = np.array(image).transpose(2, 0, 1)[None]
        assert session.run(None, {"images": pixels})[0][0].tolist() == expected
        assert traced(torch.tensor(pixels))[0].tolist() == expected


@pytest.mark.filterwarnings("ignore:.*torch.jit.*")
def test_torchscript_holds_the_calibration(trained, photos):
    cli("export", f"checkpoint={trained}", "output=by_suffix.pt")
    torch.jit.load("by_suffix.pt")
    cli("export", f"checkpoint={trained}", "format=torchscript")
    model = torch.jit.load("model.pt", _extra_files=(extras := {"metadata.json": ""}))
    classifier = imgcls.load(trained).members[0].classifier
    pixels = prepare_image(read_image(photos / "val/cat/0.png").pixels, classifier.preprocess)
    probability = model(torch.tensor(pixels).permute(2, 0, 1)[None])[0, 0].item()
    assert classifier.temperatures != [1]
    assert probability == pytest.approx(float(rows(trained / "predictions/val.csv")[0]["p_cat"]), abs=1e-5)
    assert json.loads(extras["metadata.json"])["classes"] == ["cat", "dog", "owl"]


def test_an_export_that_differs_is_not_written(trained, monkeypatch, tmp_path):
    with monkeypatch.context() as edit:
        edit.setattr(predictor, "prepare_image", lambda *given: 255 - prepare_image(*given))
        assert "differs from predict" in cli("export", f"checkpoint={trained}", "output=model.pt", status=2)
    monkeypatch.setattr(command, "load_torchscript", lambda *_: lambda images: torch.zeros(len(images), 3))
    assert "differs from the checkpoint" in cli("export", f"checkpoint={trained}", "output=model.pt", status=2)
    assert not list(tmp_path.iterdir())
