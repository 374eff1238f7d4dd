"""`min_recall`: a threshold whose promise holds on new images."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import cli, rows, train
from pets import assert_one_answer

from imgcls.evaluation.recall import level_for, positives_needed, recall_levels
from imgcls.evaluation.scored import Scored
from imgcls.spec import DataSpec
from imgcls.tasks.kinds import task_for
from imgcls.tasks.targets import Tasks

TASK = task_for(DataSpec("multiclass", ("fine", "defect")))


def positives(scores):
    """The scores are below a half, so only the threshold finds them."""
    scores = torch.tensor(scores) / 2
    return Scored(
        Tasks(TASK.spec),
        [""] * len(scores),
        TASK.rounded(torch.stack([1 - scores, scores], 1)),
        torch.ones(len(scores)).long(),
    )


@pytest.mark.parametrize(("recall", "count", "copies"), [(0.98, 149, 1), (0.98, 500, 1), (0.9, 100, 1), (0.9, 60, 5)])
def test_the_recall_holds_in_simulation(recall, count, copies):
    random, held = np.random.default_rng(0), []
    for _ in range(1000):  # the scores are uniform, so a threshold's true recall is known
        groups = np.arange(count).repeat(copies)
        levels = recall_levels(positives(random.random(count)[groups]), "defect", groups)
        held.append(1 - 2 * level_for(levels, recall).threshold >= recall)
    assert 0.93 <= np.mean(held) < 0.995


def test_the_promise_is_of_images_where_groups_are_uneven():
    """A tenth of the groups has most of the images, and those are the hard ones."""
    random, found = np.random.default_rng(0), []
    for _ in range(200):
        is_large = random.random(400) < 0.1
        scores = np.where(is_large, 0.1, 1) * random.random(400)
        groups = np.arange(400).repeat(np.where(is_large, 20, 1))
        least = 2 * level_for(recall_levels(positives(scores[groups]), "defect", groups), 0.9).threshold
        found.append((2 * max(0, 1 - 10 * least) + 0.9 * (1 - least)) / 2.9)
    assert np.mean(np.array(found) >= 0.9) > 0.92


def test_the_count_that_it_asks_for_is_just_enough():
    for recall in (0.8, 0.95, 0.98):
        enough = positives_needed(recall)
        assert level_for(recall_levels(positives([0.5] * enough), "defect"), recall)
        assert not level_for(recall_levels(positives([0.5] * (enough - 1)), "defect"), recall)


@pytest.mark.parametrize(
    ("labels", "positive", "title"),
    [("data.label_column=either", "yes", "label"), ("data.targets=[kind,either]", "either:yes", "either")],
)
def test_every_way_to_ask_has_it(pets, labels, positive, title):
    run = train(*pets, labels, "data.val_fraction=0.6")  # the image cannot tell this label
    keys = [f"checkpoint={run}", "input=pets", f"positive={positive}"]
    assert "takes 149 held-out images" in cli("predict", *keys, "min_recall=0.98", status=2)
    assert "false alarms" in cli("predict", *keys, "min_recall=0.9")
    files = [Path(f"pets/{row['image_id']}.png") for row in rows(run / "predictions/val.csv")]
    answers = assert_one_answer(run, files, min_recall=0.9, positive=positive)
    truth = {row["id"]: row["either"] for row in rows("pets.csv")}
    found = [row[title] == "yes" for file, row in zip(files, answers, strict=True) if truth[file.stem] == "yes"]
    assert np.mean(found) >= 0.9
    assert np.mean([row[title] == "yes" for row in rows(run / "predictions/val.csv")]) < 0.9


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("min_recall=0.5", "and a class"),
        ("min_recall=98 positive=cat", "between 0 and 1"),
        ("min_recall=0.2 positive=kat", "Name one of cat, dog, owl"),
        ("min_recall=0.2 positive=cat tta=true", "Remove tta"),
        ("min_recall=0.2 positive=cat min_confidence=0.5", "Remove one"),
    ],
)
def test_mistakes(trained, photos, keys, message):
    assert message in cli("predict", f"checkpoint={trained}", f"input={photos}", *keys.split(), status=2)
