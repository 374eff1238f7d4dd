"""Soft labels, and labels that are uncertain."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import cli, column, forgetful, loose_images, metrics, refused, rows, train, weights, write
from sklearn.metrics import average_precision_score, f1_score

from imgcls import ClassifierModule, CsvDataModule
from imgcls.spec import Preprocess
from imgcls.tasks.batch import Batch
from imgcls.tasks.interface import ModelNeeds

TABLE = ["data=csv", "data.table=train.csv"]
FILES = [f"p{number}.png" for number in range(20)]


def table(header, cells):
    loose_images("images", FILES)
    write(
        "train.csv",
        f"image,{header}\n" + "".join(f"{file},{cells[at % len(cells)]}\n" for at, file in enumerate(FILES)),
    )


@pytest.mark.parametrize("task", ["auto", "binary", "multilabel"])
def test_soft_labels_train_as_they_are_and_are_scored_against_the_likeliest(task):
    table("a,b", ["0.7,0.3", "0.1,0.9"])
    data = CsvDataModule("train.csv", task=task, image_size=8, shuffle=False, num_workers=0)
    module = ClassifierModule.for_data(data, "test_resnet", pretrained=False)
    batch = next(iter(data.train_dataloader()))
    shares = module.task.loss_targets(batch.targets)[:, -1].tolist()
    assert shares == pytest.approx([[0.3, 0.9][at % 2] for at in batch.indices])
    run = train(*TABLE, f"data.task={task}", "mixing.mixup=0.2")
    assert all(
        truth == "ab"[int(name[1:-4]) % 2] for name, truth in column(run / "predictions/val.csv", "truth").items()
    )


def test_probabilities_that_do_not_add_up_are_refused():
    table("a,b", ["0.7,0.6", "0.1,0.2"])
    assert "data.task=multilabel" in refused(*TABLE)
    table("a,b", ["0.7,0.3"] * 19 + ["0.7,0.7"])
    assert "row 21: the probabilities add up to 1.4" in refused(*TABLE)


def test_the_probabilities_of_predict_are_soft_labels_unless_a_label_was_changed():
    table("label", ["a", "b"])
    loose_images("more", ["x.png", "y.png"])
    write("pseudo.csv", "image_id,label,confidence,p_a,p_b\nx.png,a,0.6,0.6,0.4\ny.png,b,0.6,0.6,0.4\n")
    data = CsvDataModule("train.csv", images="images", extra="pseudo.csv", image_size=8, group_duplicates=False)
    data.connect(ModelNeeds(Preprocess((8, 8))))
    assert data.prepared.training_targets[[0, -2, -1]].flatten().tolist() == pytest.approx([1, 0, 0.6, 0.4, 0, 1])


UNCERTAIN = ["1,0,-1", "-1,1,-1", "1,,-1", "0,1,-1", "1,-1,-1"]
IGNORE = [*TABLE, "data.uncertain=ignore"]


def test_an_uncertain_label_is_in_no_loss():
    table("a,b,c", UNCERTAIN)
    data = CsvDataModule("train.csv", uncertain="ignore", image_size=8)
    module = ClassifierModule.for_data(data, "test_resnet", pretrained=False)
    logits = torch.randn(5, 3, generator=torch.Generator().manual_seed(0)).requires_grad_()
    module.forward = lambda images: logits
    module.compute_loss(Batch(torch.zeros(5), data.prepared.targets[:5], torch.arange(5)))[0].backward()
    assert torch.equal(logits.grad == 0, data.prepared.targets[:5] == -1)
    mixed = train(*IGNORE, "mixing.mixup=0.2", "loss=focal")
    assert all(tensor.isfinite().all() for tensor in weights(mixed).values())


def test_an_uncertain_label_is_in_no_score_and_its_row_stays(jobs_in_process):
    table("a,b,c", UNCERTAIN)
    run = train(*IGNORE, "data.folds=2", command="crossval", report=True)
    cli("evaluate", f"checkpoint={forgetful(run / 'fold_0')}", *TABLE, "run_dir=scored")
    for folder, split in ((run, "oof"), (Path("scored"), "test")):
        scored, f1, precision = rows(folder / f"predictions/{split}.csv"), [], []
        for name in "ab":
            known = [row for row in scored if name not in row["uncertain"].split()]
            truth = [name in row["truth"].split() for row in known]
            shares = np.array([float(row[f"p_{name}"]) for row in known])
            assert len(known) == 16
            f1.append(f1_score(truth, shares > 0.5))
            precision.append(average_precision_score(truth, shares))
        entry = metrics(folder)[split]
        assert (entry["count"], entry["macro_f1"], entry["mean_ap"]) == pytest.approx(
            (20, np.mean(f1), np.mean(precision))
        )
