"""Losses, metrics and calibration against independent references."""

import numpy as np
import pytest
import torch
from helpers import class_folders, loose_images, metrics, rows, train, write
from scipy.special import expit, softmax
from sklearn import metrics as sk
from torchvision.ops import sigmoid_focal_loss

from imgcls.config.compose import compose_jobs
from imgcls.config.targets import instantiate_partial
from imgcls.evaluation.intervals import interval, paired_interval
from imgcls.evaluation.scored import Scored
from imgcls.models.calibration import best_thresholds, fit_temperature
from imgcls.models.classifier import Classifier, Network
from imgcls.models.losses import FocalLoss
from imgcls.models.optimization import parameter_groups
from imgcls.spec import DataSpec, Preprocess
from imgcls.tasks.kinds import task_for
from imgcls.tasks.targets import Tasks

LOGITS = np.random.default_rng(0).normal(size=(7, 3))
HOT = np.eye(3)[[0, 1, 2, 2, 1, 0, 0]]
P, S = softmax(LOGITS, axis=1), expit(LOGITS)
BINARY = -(HOT * np.log(S) + (1 - HOT) * np.log(1 - S)).mean()
MULTICLASS = task_for(DataSpec("multiclass", tuple("abc")))


@pytest.mark.parametrize(
    ("name", "expected"),
    {
        "cross_entropy": -(HOT * np.log(P)).sum(1).mean(),
        "label_smoothing": -((0.9 * HOT + 0.1 / 3) * np.log(P)).sum(1).mean(),
        "focal": -(HOT * (1 - P) ** 2 * np.log(P)).sum(1).mean(),
        "bce": BINARY,
        "multilabel_soft_margin": BINARY,
        "l1": abs(LOGITS - HOT).mean(),
        "mse": np.square(LOGITS - HOT).mean(),
    }.items(),
)
def test_losses(name, expected):
    (cfg,) = compose_jobs("train", [f"loss={name}"])
    keys = {key: value for key, value in cfg.loss.items() if key not in ("tasks", "class_weights")}
    loss = instantiate_partial(keys, "loss")(*[MULTICLASS] * (name == "focal"))
    assert loss(torch.tensor(LOGITS), torch.tensor(HOT)).item() == pytest.approx(expected)


def test_multilabel_focal_loss():
    logits, targets = torch.tensor(LOGITS), torch.tensor(HOT)
    ours = FocalLoss(task_for(DataSpec("multilabel", tuple("abc"))))(logits, targets)
    torch.testing.assert_close(ours, sigmoid_focal_loss(logits, targets, alpha=-1, reduction="mean"))


@pytest.mark.parametrize(("classes", "task"), [("ab", "binary"), ("ab", "auto"), ("abc", "auto"), ("abcdefgh", "auto")])
def test_metrics_agree_with_scikit_learn(classes, task):
    class_folders("photos", classes, each=21)
    keys = [f"data.task={task}", "optimizer.lr=2e-5", "data.val_fraction=0.5"]  # low, so that mistakes remain
    run = train("data=folder", "data.root=photos", *keys, f"data.class_order=[{','.join(classes)}]")
    scored = rows(run / "predictions/val.csv")
    truth, label = ([row[name] for row in scored] for name in ("truth", "label"))
    p = np.array([[float(row[f"p_{name}"]) for name in classes] for row in scored])
    expected = {
        "accuracy": sk.accuracy_score(truth, label),
        "balanced_accuracy": sk.balanced_accuracy_score(truth, label),
        "macro_f1": sk.f1_score(truth, label, average="macro"),
        "quadratic_kappa": sk.cohen_kappa_score(truth, label, weights="quadratic"),
        "auroc": np.mean([sk.roc_auc_score(np.array(truth) == name, p[:, at]) for at, name in enumerate(classes)]),
    } | ({"top5_accuracy": sk.top_k_accuracy_score(truth, p, k=5)} if len(classes) > 5 else {})
    ours = metrics(run)["val"]
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert [ours["per_class"][name]["recall"] for name in classes] == pytest.approx(
        sk.recall_score(truth, label, average=None)
    )
    assert float(rows(run / "history.csv")[0]["val_accuracy"]) == pytest.approx(ours["accuracy"])


def test_multilabel_metrics_agree_with_scikit_learn():
    flags = np.random.default_rng(0).integers(0, 2, (40, 3))
    loose_images("images", [f"i{number}.png" for number in range(40)])
    write("t.csv", "id,a,b,c\n" + "".join(f"i{number},{a},{b},{c}\n" for number, (a, b, c) in enumerate(flags)))
    run = train("data=csv", "data.table=t.csv", "data.images=images", "data.val_fraction=0.5")
    scored = rows(run / "predictions/val.csv")
    truth, label = ([[name in row[key].split() for name in "abc"] for row in scored] for key in ("truth", "label"))
    p = [[float(row[f"p_{name}"]) for name in "abc"] for row in scored]
    assert metrics(run)["val"]["macro_f1"] == pytest.approx(sk.f1_score(truth, label, average="macro"))
    assert metrics(run)["val"]["mean_ap"] == pytest.approx(sk.average_precision_score(truth, p))


def test_temperature_undoes_overconfidence():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(5000, 3, generator=generator)
    targets = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    assert fit_temperature(MULTICLASS, 3 * logits, targets) == pytest.approx(3, rel=0.06)


def test_thresholds_give_the_highest_f1():
    p, truth = torch.tensor(S), torch.tensor(HOT).byte()
    for at, cut in enumerate(best_thresholds(p, truth)):
        best = max(sk.f1_score(HOT[:, at], S[:, at] >= other) for other in S[:, at])
        assert sk.f1_score(HOT[:, at], S[:, at] > cut) == pytest.approx(best)


def scored_with(right, count=100):
    predictions = torch.eye(3).double()[[0] * right + [1] * (count - right)]
    return Scored(
        Tasks(MULTICLASS.spec), list(map(str, range(count))), predictions, torch.zeros(count, dtype=torch.long)
    )


def test_intervals():
    from scipy.stats import binomtest

    assert interval("accuracy", scored_with(90)) == pytest.approx(
        binomtest(90, 100).proportion_ci(method="wilson"), abs=1e-4
    )
    assert paired_interval("accuracy", scored_with(90), scored_with(93))[1] < 0
    assert paired_interval("accuracy", scored_with(80), scored_with(93))[1] > 0
    assert paired_interval("accuracy", scored_with(0, 6), scored_with(6, 6))[2] == 1
    assert paired_interval("accuracy", scored_with(6, 6), scored_with(0, 6))[1] == -1
    change, low, high = paired_interval("balanced_accuracy", scored_with(80), scored_with(93))
    assert 0 < low < change < high < 0.25


def test_norms_and_biases_do_not_decay_and_the_head_has_its_own_rate():
    model = Classifier(
        Network("small.ConvNet", {"widths": [4], "hidden": [], "batch_norm": True}), MULTICLASS.spec, Preprocess((8, 8))
    )
    optimizer = torch.optim.AdamW(parameter_groups(model, model, 1.0, 3), weight_decay=0.5)
    settings = {
        (w.ndim, group["lr"], group["weight_decay"]) for group in optimizer.param_groups for w in group["params"]
    }
    assert settings == {(4, 1, 0.5), (1, 1, 0), (2, 3, 0.5), (1, 3, 0)}
