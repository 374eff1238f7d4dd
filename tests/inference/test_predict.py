import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from helpers import class_folders, cli, column, loose_images, metrics, rows, save, train, write
from PIL import Image, ImageOps

import imgcls
from imgcls.errors import UserError
from imgcls.inference import predictor

P = ["p_cat", "p_dog", "p_owl"]


def predict(checkpoint, source, *keys):
    cli("predict", f"checkpoint={checkpoint}", f"input={source}", "probabilities=true", *keys)
    return np.array([[float(row[name]) for name in P] for row in rows("predictions.csv")])


def test_a_lone_checkpoint_repeats_the_runs_validation_predictions(trained, photos):
    shutil.copy(trained / "checkpoints/best.ckpt", "alone.ckpt")
    own = rows(trained / "predictions/val.csv")
    assert predict("alone.ckpt", photos / "val") == pytest.approx(
        np.array([[float(r[p]) for p in P] for r in own]), abs=2e-6
    )
    assert [(f"val/{row['image_id']}", row["label"]) for row in rows("predictions.csv")] == [
        (r["image_id"], r["label"]) for r in own
    ]


def test_load_takes_paths_images_and_arrays(trained, photos):
    path, model = photos / "test/dog/0.png", imgcls.load(trained)
    table = model.predict([path, Image.open(path), np.asarray(Image.open(path))])
    assert model.classes == ["cat", "dog", "owl"]
    assert list(table) == ["image_id", "label", "confidence", *P]
    assert list(table.label) == ["dog"] * 3
    assert list(table.p_dog) == pytest.approx([table.p_dog[0]] * 3, abs=2e-6)
    with pytest.raises(UserError, match=r"gone\.png"):
        model.predict(["gone.png"])


def test_predict_imports_neither_lightning_nor_albumentations(trained, photos):
    program = (
        "import sys; from imgcls.commands.cli import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'pytorch_lightning', 'albumentations', 'torchmetrics'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", program, "predict", f"checkpoint={trained}", f"input={photos}/val/cat/0.png"], check=True
    )
    assert rows("predictions.csv") == [{"image_id": "0.png", "label": "cat"}]


def test_predictions_stream(trained, photos):
    taken = []
    sources = (taken.append(number) or photos / "val/cat/0.png" for number in range(100_000))
    next(imgcls.load(trained).stream(sources))
    assert len(taken) < 500


def test_an_ensemble_is_a_weighted_average_from_one_decoding(trained, data, photos, monkeypatch):
    other = train(*data)
    first, second = (predict(run, photos / "test") for run in (trained, other))
    decoded, read = [], predictor.read_image
    monkeypatch.setattr(predictor, "read_image", lambda *arguments: decoded.append(1) or read(*arguments))
    both = predict(f"[{trained},{other}]", photos / "test", "weights=[3,1]")
    assert both == pytest.approx(0.75 * first + 0.25 * second, abs=2e-6)
    assert len(decoded) == 15
    cli("evaluate", f"checkpoint=[{trained},{other}]", "run_dir=scored")
    assert metrics("scored")["test"]["count"] == 15


def test_members_with_other_classes_are_refused(trained, photos):
    other = train("data=folder", f"data.root={class_folders('two')}")
    assert "cannot be averaged" in cli("predict", f"checkpoint=[{trained},{other}]", f"input={photos}", status=2)
    assert "no class 'owl'" in cli("evaluate", f"checkpoint={other}", "data=folder", f"data.root={photos}", status=2)


def test_tta_averages_over_the_flips_of_training(data, photos):
    flipping, plain = train(*data), train(*data, "augment=none")
    source = photos / "val/cat/0.png"
    mirrored = save(ImageOps.mirror(Image.open(source)), "mirrored.png")
    expected = (predict(flipping, source) + predict(flipping, mirrored)) / 2
    assert predict(flipping, source, "tta=true") == pytest.approx(expected, abs=2e-6)
    assert (predict(plain, source, "tta=true") == predict(plain, source)).all()


def test_min_confidence_leaves_unsure_labels_empty(trained, photos):
    confidence = predict(trained, photos / "test").max(axis=1)
    predict(trained, photos / "test", f"min_confidence={np.median(confidence) + 1e-7}")
    assert [bool(row["label"]) for row in rows("predictions.csv")] == list(confidence > np.median(confidence))


def test_multilabel_thresholds_and_submission():
    loose_images("images", [f"i{number}.png" for number in range(30)])
    write("t.csv", "id,labels\n" + "".join(f"i{n},{['a', 'b', 'a b'][n % 3]}\n" for n in range(30)))
    run = train("data=csv", "data.table=t.csv", "data.images=images", "data.task=multilabel")
    cuts = imgcls.load(run).members[0].classifier.thresholds
    cli("predict", f"checkpoint={run}", "input=images", "probabilities=true", "thresholds=true")
    assert cuts != [0.5, 0.5]
    for row in rows("predictions.csv"):
        assert row["label"].split() == [
            name for name, cut in zip("ab", cuts, strict=True) if float(row[f"p_{name}"]) > cut
        ]
    cli("predict", f"checkpoint={run}", "input=images", "like=t.csv")
    assert {row["labels"] for row in rows("predictions.csv")} <= {"", "a", "b", "a b"}


def test_submissions_follow_the_sample(trained):
    loose_images("test", ["007.png", "=b.png", "c.png"])
    words = ["predict", f"checkpoint={trained}", "input=test", "like=sample.csv", "output=submission.csv"]
    write("sample.csv", "Id,Animal\nc,cat\n=b,cat\n007,cat\n")
    cli(*words)
    assert Path("submission.csv").read_text() == "Id,Animal\nc,cat\n=b,dog\n007,cat\n"
    write("sample.csv", "id,owl,dog,cat\n=b,0.3,0.3,0.3\n")
    cli(*words)
    ((image_id, owl, dog, cat),) = (row.values() for row in rows("submission.csv"))
    assert (image_id, float(dog) > max(float(owl), float(cat))) == ("=b", True)

    Path("submission.csv").unlink()
    for sample, fault in (("id,label\nc,cat\nd,cat\n", "'d'"), ("id,cat,dog,fox\nc,0,0,0\n", "fox")):
        write("sample.csv", sample)
        assert fault in cli(*words, status=2)
    assert not Path("submission.csv").exists()


def test_a_submission_of_one_probability():
    run = train("data=folder", f"data.root={class_folders('photos', ('0', '1'))}")
    write("sample.csv", "id,label\n0,0\n1,0\n")
    words = ["predict", f"checkpoint={run}", "input=photos/1", "probabilities=true"]
    cli(*words)
    cli(*words, "like=sample.csv", "output=submission.csv")
    assert [row["label"] for row in rows("submission.csv")] == [row["p_1"] for row in rows("predictions.csv")[:2]]


def test_a_nan_is_never_written_as_a_prediction(trained, photos):
    content = torch.load(trained / "checkpoints/best.ckpt", weights_only=True)
    [*content["state_dict"].values()][-1].fill_(torch.nan)
    torch.save(content, "nan.ckpt")
    assert "NaN" in cli("predict", "checkpoint=nan.ckpt", f"input={photos}", status=2)
    assert not Path("predictions.csv").exists()


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_foreign_checkpoints_are_refused_and_nothing_in_them_runs(trained, photos):
    best = trained / "checkpoints/best.ckpt"
    content = torch.load(best, weights_only=True)
    Path("cut.ckpt").write_bytes(best.read_bytes()[:5000])
    Path("pickle.ckpt").write_bytes(pickle.dumps(Payload()))
    torch.save(content | {"extra": Payload()}, "armed.ckpt")
    torch.save({"weight": torch.zeros(1)}, "bare.ckpt")
    torch.save(content | {"format_version": 99}, "newer.ckpt")
    for number, builder in enumerate(["os.system", "small.UserError", "timm_net.timm.create_model"]):
        content["classifier"]["network"]["builder"] = builder
        torch.save(content, f"named{number}.ckpt")
    for file in Path().glob("*.ckpt"):
        assert "Traceback" not in cli("predict", f"checkpoint={file}", f"input={photos}", status=2)
    assert not Path("ran").exists()


def test_evaluate_picks_the_split(trained, photos):
    shutil.copytree(photos, "no_test", ignore=shutil.ignore_patterns("test"))
    for number, (root, split, count) in enumerate(
        [(photos, "test", 15), ("no_test", "val", 9), (photos / "test", "test", 15)]
    ):
        cli("evaluate", f"checkpoint={trained}", "data=folder", f"data.root={root}", f"run_dir={number}")
        assert {name: entry["count"] for name, entry in metrics(str(number)).items() if "count" in entry} == {
            split: count
        }
    assert column("0/predictions/test.csv", "label") == column(trained / "predictions/test.csv", "label")


def test_several_folders_get_ids_of_their_own(trained):
    for card in ("cards/a/DCIM", "cards/b/DCIM", "cards/c/DCIM"):
        loose_images(card, ["1.png"])
    words = ["predict", f"checkpoint={trained}"]
    cli(*words, "input=[cards/a/DCIM,cards/b/DCIM,cards/b/DCIM/1.png]")
    assert [row["image_id"] for row in rows("predictions.csv")] == ["a/DCIM/1.png", "b/DCIM/1.png"]
    write("sample.csv", "id,label\nb/DCIM/1,cat\na/DCIM/1,cat\n")
    cli(*words, "input=[cards/a,cards/b]", "like=sample.csv")
    assert [row["id"] for row in rows("predictions.csv")] == ["b/DCIM/1", "a/DCIM/1"]
    assert "command of its own" in cli(*words, "input=[cards/a,sample.csv]", status=2)
    assert "takes one path" in cli("label", "input=[cards/a,cards/b]", status=2)


def test_advice_names_only_keys_that_predict_takes(trained):
    loose_images("test", ["a.png", "b.png"])
    write("sample.csv", "id,label\nx,cat\ny,cat\n")
    words = ["predict", f"checkpoint={trained}"]
    assert "Check input= and like=" in cli(*words, "input=test", "like=sample.csv", status=2)
    with pandas.ExcelWriter("ids.xlsx") as book:
        for sheet in ("one", "two"):
            pandas.DataFrame({"image": ["a.png", "b.png"]}).to_excel(book, sheet_name=sheet, index=False)
    assert "data.sheet=NAME" in cli(*words, "input=ids.xlsx", status=2)
    cli(*words, "input=ids.xlsx", "data.sheet=two")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take only Unicode names")
def test_names_that_are_not_utf8_give_files_that_are():
    odd = os.fsdecode(b"caf\xe9")
    loose_images(class_folders(odd), [f"cat/{odd}.png"])
    run = train("data=folder", f"data.root={odd}", "logger=tensorboard")
    cli("predict", f"checkpoint={run}", f"input={odd}")
    assert "cat/caf%E9.png" in column(run / "split.csv", "split").keys() & column("predictions.csv", "label")
    assert "not UTF-8" in cli("train", "data=folder", f"data.root={odd}", f"run_dir={odd}_run", status=2)
