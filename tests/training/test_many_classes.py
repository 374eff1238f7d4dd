"""With too many images × classes, only each image's likeliest classes are kept. The limit is lowered here."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import class_folders, cli, log_of, loose_images, metrics, quick, rows, train, weights, write

import imgcls
from imgcls.evaluation import multilabel, scorer, top_classes
from imgcls.evaluation.scored import read_predictions
from imgcls.evaluation.step_results import StepResults
from imgcls.evaluation.top_classes import TopClasses
from imgcls.models import split_results as top_results
from imgcls.runs.folder import RunFolder


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    root, classes = tmp_path_factory.mktemp("many"), [*map(str, range(23)), "=1+1"]
    class_folders(root / "train", classes, each=4)
    class_folders(root / "test", classes, each=2, seed=1)
    return ["data=folder", f"data.root={root}", "data.val_fraction=0.5", "optimizer.lr=0.02", "trainer.max_epochs=2"]


def test_scores_and_files_agree_with_those_from_every_probability(many, monkeypatch):
    whole = train(*many)
    monkeypatch.setattr(top_classes, "MOST_PROBABILITIES", 100)
    top = train(*many, report=True)
    assert "Warning" not in log_of(top)
    assert "With p_ columns it would hold 1,152 numbers" in log_of(top)
    for split in ("val", "test"):
        assert metrics(top)[split] == metrics(whole)[split] | {"auroc": None}
        for few, every in zip(*(rows(run / f"predictions/{split}.csv") for run in (top, whole)), strict=True):
            assert list(few.items())[:4] == list(every.items())[:4]
            highest = sorted((every[name] for name in every if name.startswith("p_")), reverse=True)
            for place in range(2, 6):
                label = few[f"label_{place}"].lstrip("'")
                assert few[f"confidence_{place}"] == highest[place - 1] == every[f"p_{label}"]
    few, every = (read_predictions(RunFolder(run), "test").predictions for run in (top, whole))
    assert torch.equal(few.probabilities, every.gather(1, few.classes))
    assert "within noise" in cli("compare", f"runs=[{whole},{top}]")


def test_no_buffer_holds_images_times_classes(many, monkeypatch):
    monkeypatch.setattr(top_classes, "MOST_PROBABILITIES", 100)
    monkeypatch.setattr(top_results, "_CALIBRATION_VALUES", 200)
    sizes, take = [], StepResults.take
    monkeypatch.setattr(StepResults, "take", lambda self: sizes.extend(c.numel() for c in self.columns()) or take(self))
    run = train(*many)
    assert max(sizes) == metrics(run)["val"]["count"] * 5
    sizes.clear()
    cli("evaluate", f"checkpoint={run}", "run_dir=scored")
    assert max(sizes) == metrics("scored")["test"]["count"] * 5
    assert metrics("scored")["test"] == metrics(run)["test"]


def test_predict_writes_the_likeliest_classes_in_place_of_too_many_columns(many, monkeypatch):
    class_folders("new")
    write("new/broken.png", "not an image")
    words = ["predict", f"checkpoint={train(*many)}", "input=new", "probabilities=true", "data.on_bad_image=skip"]
    cli(*words, "output=every.csv")
    monkeypatch.setattr(top_classes, "MOST_PROBABILITIES", 10)
    assert "each image's 5 likeliest classes" in cli(*words, "output=few.csv")
    broken, *others = rows("few.csv")
    assert set(broken.values()) == {"broken.png", ""}
    for few, every in zip(others, rows("every.csv")[1:], strict=True):
        highest = sorted((every[name] for name in every if name.startswith("p_")), reverse=True)
        assert [few[name] for name in few if name.startswith("confidence")] == highest[:5]
        assert few["label"] == every["label"]


def test_folds_are_pooled(many, monkeypatch, jobs_in_process):
    monkeypatch.setattr(top_classes, "MOST_PROBABILITIES", 100)
    keys = [word for word in many if "val_fraction" not in word]
    cli("crossval", *quick(*keys, "data.folds=2", report=True), "run_dir=cv")
    oof = rows("cv/predictions/oof.csv")
    assert metrics("cv")["oof"]["accuracy"] == pytest.approx(sum(row["truth"] == row["label"] for row in oof) / 96)
    assert "label_5" in rows("cv/predictions/test.csv")[0]
    assert Path("cv/report.html").exists()


def test_the_folds_test_predictions_are_averaged_a_few_rows_at_a_time(many, monkeypatch, jobs_in_process):
    monkeypatch.setattr(top_classes, "MOST_PROBABILITIES", 100)
    monkeypatch.setattr(scorer, "_ROWS_AT_ONCE", 10)
    lengths, dense = [], TopClasses.dense
    monkeypatch.setattr(TopClasses, "dense", lambda self: lengths.append(len(self)) or dense(self))
    cli("crossval", *quick(*(word for word in many if "val_fraction" not in word), "data.folds=2"), "run_dir=cv")
    assert max(lengths) == 10
    assert metrics("cv")["test"]["auroc"] is None  # it needs the probabilities that were left out
    pooled, *folds = (
        read_predictions(RunFolder(Path(run)), "test").predictions for run in ("cv", "cv/fold_0", "cv/fold_1")
    )
    average = (folds[0].dense() + folds[1].dense()) / 2
    assert torch.allclose(pooled.probabilities, average.topk(5).values, atol=1e-6)


@pytest.fixture
def seven_labels():
    """40 training and 40 validation images. Some of their labels are uncertain."""
    flags = np.random.default_rng(0).choice([-1, 0, 1], (80, 7), p=[0.1, 0.5, 0.4])
    loose_images("images", [f"i{number}.png" for number in range(80)])
    lines = [f"i{number},{','.join(map(str, row))},{('train', 'val')[number % 2]}" for number, row in enumerate(flags)]
    write("t.csv", "\n".join(["id,a,b,c,d,e,f,g,split", *lines]))
    data = ["data=csv", "data.table=t.csv", "data.images=images", "data.split_column=split", "data.uncertain=ignore"]
    return [*data, "data.batch_size=4"]


def test_labels_scored_a_few_at_a_time_give_the_same_scores_and_thresholds(seven_labels, monkeypatch):
    whole = train(*seven_labels)
    monkeypatch.setattr(multilabel, "_VALUES_AT_ONCE", 10)
    widths = [block.shape[1] for block, _ in multilabel.blocks_of_labels(torch.zeros(40, 7), torch.zeros(40, 7))]
    assert widths == [3, 2, 2]
    in_blocks = train(*seven_labels)
    assert metrics(in_blocks) == metrics(whole)
    thresholds = [
        imgcls.ClassifierModule.load_from_checkpoint(RunFolder(run).best).classifier.thresholds
        for run in (in_blocks, whole)
    ]
    assert thresholds[0] == thresholds[1]
    assert len(set(thresholds[0])) == 7


def test_a_large_multilabel_epoch_is_scored_on_some_batches_and_trains_on_all(seven_labels, monkeypatch):
    whole = train(*seven_labels)
    monkeypatch.setattr(top_classes, "MOST_PROBABILITIES", 60)
    kept, take = [], StepResults.take
    monkeypatch.setattr(StepResults, "take", lambda self: kept.append(self.rows) or take(self))
    sampled = train(*seven_labels)
    assert kept[:2] == [40, 8]  # all of validation; the first and the sixth batch of ten
    torch.testing.assert_close(weights(sampled), weights(whole), rtol=0, atol=0)
    assert metrics(sampled) == metrics(whole)
