import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import ROOT, cli, rows, train

import imgcls
from imgcls.images.reader import read_image
from imgcls.images.resizing import prepare_image
from imgcls.inference import export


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

    without_torch = "import runpy, sys; sys.modules['torch'] = None; sys.argv.pop(0); runpy.run_path(sys.argv[0])"
    script = [sys.executable, "-c", without_torch, ROOT / "scripts/predict_onnx.py", "model.onnx", *files]
    printed = subprocess.check_output(script, text=True)
    assert [line.split("\t")[1] for line in printed.splitlines()] == list(expected.label)


def test_the_docs_show_the_script_that_is_tested():
    assert (ROOT / "scripts/predict_onnx.py").read_text() in (ROOT / "docs/export.md").read_text(encoding="utf-8")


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
    monkeypatch.setitem(export.FORMATS, "onnx", lambda _: (b"", lambda images: torch.zeros(len(images), 3)))
    assert "differs from the checkpoint" in cli("export", f"checkpoint={trained}", status=2)
    assert not list(tmp_path.iterdir())
