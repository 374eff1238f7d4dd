"""The report judges nothing on the images that fitted it, and leads with a score that no choice lifted."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from helpers import cli, loose_images, metrics, train, write

from imgcls.evaluation.scored import Scored, describe_tasks, read_predictions
from imgcls.evaluation.scorer import FairScore, save_score
from imgcls.models.calibration import fit_temperature
from imgcls.runs.folder import RunFolder
from imgcls.spec import DataSpec
from imgcls.tasks.kinds import task_for
from imgcls.tasks.targets import Tasks

TWO = task_for(DataSpec("multiclass", ("a", "b")))
TABLE = ["data=csv", "data.table=t.csv", "data.images=images", "data.group_shots=false"]


def text_of(run):
    body = (run / "report.html").read_text("utf-8").partition("<body>")[2].partition("<dialog")[0]
    return " ".join(re.sub(r"<[^>]*>", "", body).split())


def report_with(run, left_out=0, **splits):
    """Write the report again, as if the run had made these predictions."""
    saved = {name: save_score(RunFolder(run), name, FairScore(scored, 0, False)) for name, scored in splits.items()}
    entries = {name: entry | {"left_out": left_out * (name == "test")} for name, entry in saved.items()}
    write(run / "metrics.json", json.dumps(metrics(run) | entries))
    cli("report", f"run={run}")
    return text_of(run)


def answers(task, confidence, right):
    others = len(task.classes) - 1
    predictions = torch.tensor(np.stack([confidence, *[(1 - confidence) / others] * others], axis=1))
    return Scored(Tasks(task.spec), [f"{at}.png" for at in range(len(right))], predictions, torch.tensor(~right).long())


@pytest.fixture
def run(trained, tmp_path, blank_plots):
    return shutil.copytree(trained, tmp_path / "run")


def test_the_scores_come_in_the_order_of_their_fairness(run):
    val, test = (read_predictions(RunFolder(run), split) for split in ("val", "test"))
    text = report_with(run, left_out=3, val_last_epoch=val, test=test)
    titles = ["Test accuracy, on", "Last-epoch validation accuracy, on", "Validation accuracy at the picked epoch"]
    assert sorted(titles, key=text.index) == titles
    assert (text.count("left out, because"), "3 more images were left out" in text) == (1, True)
    assert "Confusion matrix (validation)" in text
    assert re.findall(r", (\w+): accuracy", cli("compare", f"runs=[{run},{run}]")) == ["test", "val_last_epoch", "val"]


def test_thresholds_are_chosen_on_validation_and_judged_on_test(run, page):
    task, sure = read_predictions(RunFolder(run), "val").task, np.full(200, 0.95)
    val, test = answers(task, sure, np.arange(200) >= 10), answers(task, sure, np.arange(200) % 4 > 0)
    assert re.search(r"Confidence \(test\) .*? by 0\.200 ", report_with(run, val=val, test=test))
    page.goto((run / "report.html").as_uri())
    page.fill("#threshold input", "90")
    said = page.inner_text("#threshold output")
    assert ("75.0% are right. That falls short" in said, "Expect" in said) == (True, False)
    page.fill("#threshold input", "70")  # which the test images reach, though not what was promised
    assert "Expect" not in page.inner_text("#threshold output")
    for typed in ("-5", "-0.5", "101", ""):
        page.fill("#threshold input", typed)
        assert page.inner_text("#threshold output") == "Type a percentage from 0 to 100."
        assert page.is_hidden("#threshold pre")
    page.fill("#threshold input", "95")  # which the validation images reach, but do not prove
    assert re.search("No threshold is sure .* the best that can be had", page.inner_text("#threshold output"))
    assert "min_confidence=0" in page.inner_text("#threshold pre")
    page.fill("#recall input", "99.9")
    best = float(re.search(r"The best that can be had is ([\d.]+)%", page.inner_text("#recall output"))[1])
    assert best == pytest.approx(100 * 0.05 ** (1 / 190), abs=0.1)  # with all 190 found
    assert f"min_recall={best / 100:.3f} positive=cat" in page.inner_text("#recall pre")


def test_the_far_misses_of_grades_come_first(run, page):
    task = task_for(DataSpec("ordinal", ("cat", "dog", "owl"), target_mean=1.0))
    predictions = torch.tensor([[0.01, 0.98, 0.01]] * 20 + [[0.1, 0.1, 0.8]], dtype=torch.float64)
    write(run / "metrics.json", json.dumps(metrics(run) | describe_tasks(task.spec)))
    scored = Scored(Tasks(task.spec), [f"{at}.png" for at in range(21)], predictions, torch.zeros(21).long())
    report_with(run, val=scored, test=scored)
    page.goto((run / "report.html").as_uri())
    assert page.locator("#mistakes .stops").all_inner_texts()[:2] == ["2 grades too high", "1 grade too high"]


@pytest.mark.parametrize(("count", "group_size"), [(40, 1), (400, 1), (400, 5)])
def test_a_thresholds_promise_holds_on_new_images(count, group_size):
    from imgcls.analysis.confidence import levels

    random, kept = np.random.default_rng(0), []
    groups = np.arange(count) // group_size
    for _ in range(60):
        # An answer is right as often as its confidence says, and the images of a group share their luck.
        confidence = 1 - 0.5 * random.random(count) ** 2
        scored = answers(TWO, confidence, random.random(count)[groups] < confidence)
        found = levels(scored, groups if group_size > 1 else None)
        if level := next((level for level in found if level["promised"] >= (0.75 if count < 100 else 0.85)), None):
            kept.append(1 - min(0.5, 1 - level["least"]) / 3 >= level["promised"])  # the mean above the threshold
    assert len(kept) > 30
    assert np.mean(kept) >= 0.9


def test_no_group_is_judged_with_a_temperature_that_it_fitted():
    from imgcls.analysis.confidence import cross_fitted

    groups, one_model = np.arange(40) // 8, np.zeros(40)
    before, after = (answers(TWO, np.full(40, 0.8), groups >= wrong) for wrong in (0, 1))
    before, after = (cross_fitted(scored, groups, one_model).predictions[:, 0] for scored in (before, after))
    assert torch.equal(before[:8], after[:8])  # the first group's labels have changed, and only the others notice
    assert (after[8:] < before[8:] - 0.1).all()
    assert cross_fitted(answers(TWO, np.full(40, 0.8), groups > 0), groups * 0, one_model) is None


def test_without_a_test_split_the_fitted_temperature_does_not_flatter(run):
    task = read_predictions(RunFolder(run), "val").task
    write(run / "metrics.json", json.dumps({key: value for key, value in metrics(run).items() if key != "test"}))
    # Two groups: one all right and one all wrong, as their own temperature leaves them.
    scored = answers(task, np.full(40, 0.9), np.arange(40) % 2 == 0)
    logits = scored.predictions.float().log()
    scored = scored._replace(predictions=task.activate(logits / fit_temperature(task, logits, scored.targets)))
    write(run / "groups.csv", "image_id,group\n" + "".join(f"{at}.png,{at % 2}\n" for at in range(40)))
    assert float(re.search(r"differs from .*? by ([\d.]+)", report_with(run, val=scored))[1]) > 0.5


def test_multi_label_confidence_is_the_one_that_predict_writes():
    loose_images("images", [f"{number}.png" for number in range(12)])
    write("t.csv", "id,a,b,c\n" + "".join(f"{n},{n % 2},1,{int(n % 3 > 0)}\n" for n in range(12)))
    run = train(*TABLE)
    # Each label is right 9 times in 10, as it claims. All three are right only 7 times in 10.
    targets = (torch.arange(100)[:, None] % 10 != torch.arange(3)).byte()
    task, ids = read_predictions(RunFolder(run), "val").task, [f"x{at}" for at in range(100)]
    text = report_with(run, test=Scored(Tasks(task.spec), ids, torch.full((100, 3), 0.9).double(), targets))
    assert "The confidence that predict writes differs from the share of right answers by 0.200" in text
    assert float(re.search(r"have the label by (\d\.\d+)", text)[1]) < 0.05


def test_a_picked_error_is_not_called_too_high():
    loose_images("images", [f"{number}.png" for number in range(12)])
    write("t.csv", "id,y\n" + "".join(f"{n},{n}.5\n" for n in range(12)))
    text = text_of(train(*TABLE, report=True))
    assert "too high" not in text
    assert "looks a little better" in text
