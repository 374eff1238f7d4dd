"""`embed`, and `predict unknown=true`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import COLOURS, ROOT, class_folders, cli, column, picture, save, train, write
from PIL import Image

import imgcls


def test_the_command_and_the_method_give_what_the_head_is_given(trained, photos):
    cli("embed", f"checkpoint={trained}", f"input={photos / 'test'}", "data.batch_size=4")
    stored, model = np.load("embeddings.npz"), imgcls.load(trained)
    files = [photos / "test" / name for name in stored["image_id"]]
    assert len(files) == 15
    assert stored["embedding"] == pytest.approx(model.embed([Image.open(file) for file in files]), abs=1e-5)
    classifier = model.members[0].classifier
    probabilities = classifier.activate(classifier.head(torch.from_numpy(stored["embedding"])))
    assert probabilities[:, 0].tolist() == pytest.approx(model.predict(files).p_cat.tolist(), abs=1e-5)


def test_embed_names_a_bad_image_and_keeps_a_file_that_was_there(trained):
    class_folders("photos", each=1)
    write("photos/bad.png", "no picture")
    write("embeddings.npz", "mine")
    assert "bad.png" in cli("embed", f"checkpoint={trained}", "input=photos", status=2)
    assert np.load("embeddings.npz")["image_id"].tolist() == ["cat/0.png", "dog/0.png"]
    assert [file.read_text() for file in Path().glob("embeddings.kept*")] == ["mine"]


def test_unknown_flags_other_pictures_without_the_training_data():
    class_folders("photos", each=60)
    run = train("data=folder", "data.root=photos", "model=small_cnn", "data.image_size=16", "trainer.max_epochs=2")
    shutil.rmtree("photos")
    class_folders("new/alike", each=20, seed=1)
    for number in range(20):
        save(picture([2, number], colour=2), f"new/blue/{number}.png")
    write("new/bad.png", "no picture")
    cli("predict", f"checkpoint={run}", "input=new", "unknown=true", "data.on_bad_image=skip")
    flags = column("predictions.csv", "unknown")
    assert {flag for name, flag in flags.items() if name.startswith("blue")} == {"1"}
    assert [flag for name, flag in flags.items() if name.startswith("alike")].count("1") <= 6
    assert flags["bad.png"] == ""


def test_a_network_that_has_learned_nothing_still_flags_a_blank_picture():
    class_folders("photos", each=60)
    run = train("data=folder", "data.root=photos", "model=mlp", "optimizer.lr=0")
    for colour in (*COLOURS[:2], (0, 0, 0)):  # the classes' own colours, which only the missing edges give away
        save(Image.new("RGB", (40, 32), colour), f"new/{colour}.png")
    cli("predict", f"checkpoint={run}", "input=new", "unknown=true")
    assert list(column("predictions.csv", "unknown").values()) == ["1"] * 3


def test_an_older_run_says_how_to_get_what_unknown_needs():
    shutil.copytree(ROOT / "tests/stored_runs/format_1", ".", dirs_exist_ok=True)
    predict = ["predict", "checkpoint=run", "input=photos", "unknown=true"]
    assert "train resume=" in cli(*predict, status=2)
    cli("train", "resume=run", "data.root=photos")
    assert "has the embeddings of 2" in cli(*predict, status=2)  # which is all that this run validates on


def test_embeddings_of_other_weights_are_refused(trained, data, photos):
    run = train(*data, "model=small_cnn", "data.image_size=16")
    shutil.copy(trained / "checkpoints/known_images.npz", run / "checkpoints")
    assert "not those of" in cli("predict", f"checkpoint={run}", f"input={photos}", "unknown=true", status=2)
