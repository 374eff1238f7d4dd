import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import class_folders, cli, train
from PIL import Image

from imgcls.commands.steps import export_int8


@pytest.mark.parametrize("model", ["small_cnn", "net_full"])
def test_int8_is_small_and_answers_alike(data, photos, model):
    run = train(*data, f"model={model}", "data.image_size=32", "trainer.max_epochs=3")
    output = cli("export", f"checkpoint={run}", "quantize=int8", "output=small.onnx")
    assert all(word in output for word in ("Size:", "Speed", "accuracy 1.0000 to 1.0000 on 9"))
    assert Path("small.onnx").stat().st_size < 0.35 * (run / "checkpoints/best.ckpt").stat().st_size
    session = onnxruntime.InferenceSession("small.onnx")
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    pixels = np.asarray(Image.open(photos / "test/owl/0.png").resize((32, 32))).transpose(2, 0, 1)[None]
    assert classes[session.run(None, {"images": pixels})[0].argmax()] == "owl"


def test_a_large_loss_and_missing_images_are_refused(monkeypatch):
    class_folders("photos", each=10)
    run = train("data=folder", "data.root=photos", "trainer.max_epochs=3", "optimizer.lr=0.02")
    class_folders("swapped", ("dog", "cat"), each=10)
    cli("export", f"checkpoint={train('data=folder', 'data.root=swapped', 'optimizer.lr=0.02')}", "output=wrong.onnx")
    monkeypatch.setattr(export_int8, "to_int8", lambda *_: Path("wrong.onnx").read_bytes())
    assert "max_score_loss" in cli("export", f"checkpoint={run}", "quantize=int8", status=2)
    shutil.rmtree("photos")
    assert "validation images" in cli("export", f"checkpoint={run}", "quantize=int8", status=2)
    assert not Path("model.onnx").exists()
