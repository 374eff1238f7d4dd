"""Several images have one label, and get one answer."""

import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import torch
from candidates import HEAD, LINEAR, tiny
from helpers import cli, metrics, picture, read, refused, rows, save, train, write

from imgcls.evaluation.scored import Scored
from imgcls.evaluation.subjects.fitting import HeldOut
from imgcls.evaluation.subjects.pooling import evidence_of, join
from imgcls.evaluation.subjects.scoring import one_image_each
from imgcls.spec import DataSpec
from imgcls.tasks.targets import Tasks

PLANTS = ["data=csv", "data.table=plants.csv", "data.subject_column=plant", "data.group_shots=false"]


def write_plants(count=60, fewest=2):
    """A sick plant has one red leaf among green ones, and a plant has up to five leaves."""
    lines = ["file,plant,label,part"]
    for plant in range(count):
        label, part = ("well", "sick")[plant % 2], ("train", "val", "test")[plant // 2 % 3]
        for leaf in range(fewest + plant // 6 % 4):
            file = save(picture([plant, leaf], label == "well" or leaf != 1), f"leaves/{label}/{plant}_{leaf}.png")
            lines.append(f"{file},plant {plant},{label},{part}")
    write("plants.csv", "\n".join(lines))


def by_subject(path, title="p_sick"):
    return {row["subject"]: float(row[title]) for row in rows(path) if row[title]}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder with the leaves, their table, and a run."""
    with chdir(folder := tmp_path_factory.mktemp("plants")):
        write_plants(120)
        train(*PLANTS, "trainer.max_epochs=4", "metric=loss", report=True).rename("run")
    return folder


def test_the_maximum_finds_one_bad_leaf_and_the_score_counts_plants(project):
    test = metrics(project / "run")["test"]
    assert (test["count"], test["images"], test["pooling"]) == (40, 140, "max")
    assert test["accuracy"] >= 0.95 > max(test["one_image"]["accuracy"], test["plain_mean"]["accuracy"])
    assert "on 40 subjects" in (project / "run/README.md").read_text("utf-8")


def test_every_command_gives_the_answers_of_the_run(project):
    expected = by_subject(project / "run/predictions/test.csv")
    shutil.copy(project / "run/checkpoints/best.ckpt", "alone.ckpt")
    cli("predict", "checkpoint=alone.ckpt", f"input={project}/plants.csv", "probabilities=true", "output=table.csv")
    assert list(rows("table.csv")[0])[:2] == ["subject", "label"]
    assert len(rows("table.csv")) == 120
    cli("evaluate", f"checkpoint={project}/run", "run_dir=scored")
    cli("evaluate", "checkpoint=alone.ckpt", "data=csv", f"data.table={project}/plants.csv", "run_dir=again")
    cli("export", f"checkpoint={project}/run", "format=python", "min_recall=0.8", "positive=sick")
    subprocess.run([sys.executable, "shipped/predict.py", project / "plants.csv", "--output", "script.csv"], check=True)
    for path in ("table.csv", "scored/predictions/test.csv", "again/predictions/test.csv", "script.csv"):
        assert {name: by_subject(path)[name] for name in expected} == pytest.approx(expected, abs=0.01), path

    keys = [f"checkpoint={project}/run", f"input={project}/leaves", "min_recall=0.8", "positive=sick"]
    assert "needs subject_column or subject_pattern" in cli("predict", *keys, status=2)
    assert "Of 20 other held-out" in cli("predict", *keys, r"subject_pattern=(\d+)_", "sort_into=sorted")
    labels = {f"plant {row['subject']}": row["label"] for row in rows("predictions.csv")}
    assert labels == {row["subject"]: row["label"] for row in rows("script.csv")}
    assert len(list(Path("sorted", labels["plant 1"]).rglob("1_*.png"))) == 2


def test_views_a_sample_submission_and_an_unreadable_photo(project):
    shutil.copytree(project / "leaves", "leaves")
    write("leaves/broken.png", "no picture")
    write("wide.csv", "name,front,back\na,1_0.png,1_1.png\nb,,2_0.png\nc,broken.png,3_1.png\nd,broken.png,NA")
    keys = [f"checkpoint={project}/run", "input=wide.csv", "id_column=[front,back]"]
    assert "count in no subject's answer" in cli("predict", *keys, status=2)
    assert [row["subject"] for row in rows("predictions.csv")] == ["1_0.png", "2_0.png", "broken.png", "broken.png (2)"]
    assert [row["label"] for row in rows("predictions.csv")][::3] == ["sick", ""]
    write("sample.csv", "answer,id\nwell,c\nwell,a")
    cli("predict", *keys, "subject_column=name", "like=sample.csv", "data.on_bad_image=skip", "output=sent.csv")
    assert rows("sent.csv") == [{"answer": "sick", "id": "c"}, {"answer": "sick", "id": "a"}]


def test_a_column_a_pattern_and_views_give_the_same_split():
    write_plants(30)
    plants = {row["file"]: row["plant"] for row in rows("plants.csv")}
    by_column = read(*PLANTS, "data.split_column=null").splits
    assert len({(plants[file], split) for file, split in by_column.items()}) == 30
    by_pattern = read("data=folder", "data.root=leaves", r"data.subject_pattern=(\d+)_", PLANTS[-1]).splits
    assert len({(plants[f"leaves/{file}"], split) for file, split in by_pattern.items()}) == 30

    lines = ["a,b,c,d,e,label"]
    for plant in dict.fromkeys(plants.values()):
        files = [file for file in plants if plants[file] == plant]
        lines.append(",".join([*[""] * (5 - len(files)), *files, Path(files[0]).parent.name]))
    write("wide.csv", "\n".join(lines))
    assert read("data=csv", "data.table=wide.csv", "data.id_column=[a,b,c,d,e]", PLANTS[-1]).splits == by_column


def test_a_subject_has_one_label_and_a_correction_holds_for_all_of_it():
    write_plants(12)
    write("corrections.csv", "image_id,label\nleaves/well/0_1.png,sick")
    assert read(*PLANTS, "data.corrections=corrections.csv").truth["leaves/well/0_0.png"] == "sick"
    write("plants.csv", Path("plants.csv").read_text().replace("0_1.png,plant 0,well", "0_1.png,plant 0,sick"))
    assert "The subject 'plant 0' has several labels" in refused(*PLANTS)
    assert "matches none" in refused("data=folder", "data.root=leaves", "data.subject_pattern=patient")
    assert "data.pooling joins" in refused("data=folder", "data.root=leaves", "data.pooling=max")


def test_evaluate_sets_apart_the_subjects_that_have_the_names_of_training_ones(project):
    lines = [f"{save(picture([plant, 9], 1), f'{plant}.png')},plant {plant},well" for plant in range(12)]
    write("later.csv", "\n".join(["file,plant,label", *lines]))
    keys = [f"checkpoint={project}/run", "data=csv", "data.table=later.csv"]
    cli("evaluate", *keys, "run_dir=scored")
    trained = {row["image_id"]: row["in_training"] for row in rows("scored/second_shots.csv")}
    assert all(f"/{plant}_" in trained[f"{plant}.png"] for plant in (0, 1, 6, 7))
    cli("evaluate", *keys, "data.group_shots=false", "run_dir=others")
    assert not Path("others/second_shots.csv").exists()
    write("later.csv", "\n".join(["file,Plant,label", *lines]))
    assert "nothing names the subjects here" in cli("evaluate", *keys)


def test_no_view_of_the_model_is_dropped_in_silence():
    write_plants(12)
    lines = [f"s{at},{at}_0.png,{at}_1.png,{('well', 'sick')[at % 2]}" for at in range(12)]
    write("wide.csv", "\n".join(["sku,front,back,label", *lines]))
    run = train("data=csv", "data.table=wide.csv", "data.id_column=[front,back]", PLANTS[-1])
    assert "24 images into 12 subjects" in cli("predict", f"checkpoint={run}", "input=wide.csv", "subject_column=sku")
    assert rows("predictions.csv")[0]["subject"] == "s0"
    write("other.csv", "\n".join(["sku,front,Back,label", *lines]))
    for words in (["predict", "input=other.csv"], ["evaluate", "data=csv", "data.table=other.csv"]):
        assert "the table has no column back" in cli(*words, f"checkpoint={run}", status=2)


def test_merged_cells_are_not_read_as_subjects_of_one_photo():
    write_plants(12)
    lines = [f"{row['file']},{row['plant'] * ('_0.' in row['file'])},{row['label']}" for row in rows("plants.csv")]
    write("plants.csv", "\n".join(["file,plant,label", *lines]))
    assert "as if the cells of a subject were merged" in refused(*PLANTS)


def test_crossval_with_several_targets_scores_each_plant_once(jobs_in_process, blank_plots):
    write_plants(24)
    lines = [f"{row['file']},{row['plant']},{row['label']},{len(row['plant']) * 2.5}" for row in rows("plants.csv")]
    write("plants.csv", "\n".join(["file,plant,label,age", *lines]))
    keys = [*PLANTS, "data.targets={label:multiclass,age:regression}", "data.folds=2", "data.pooling=max"]
    run = train(*keys, command="crossval", report=True)
    scores = metrics(run)["oof"]
    assert (scores["count"], scores["targets"]["age"]["count"]) == (24, 24)
    assert scores["pooling"] == {"label": "max", "age": "max"}
    assert (run / "report_target_2.html").exists()
    cli("predict", f"checkpoint={run}", "input=plants.csv")
    assert len(by_subject("predictions.csv", "age")) == 24


def test_auto_joins_the_answers_of_its_blend(jobs_in_process, blank_plots):
    write_plants(90)
    cli("auto", *PLANTS, *tiny(head=HEAD, linear=LINEAR), "~report")
    test = metrics("run")["test"]
    assert (test["count"], test["pooling"]) == (30, "max")
    assert test["accuracy"] > test["one_image"]["accuracy"]
    cli("predict", "checkpoint=run", "input=plants.csv", "probabilities=true")
    expected = by_subject("run/predictions/test.csv")
    assert {name: by_subject("predictions.csv")[name] for name in expected} == pytest.approx(expected, abs=0.01)


def test_one_image_of_each_counts_a_large_subject_like_a_small_one():
    subjects = {"a": "small"} | dict.fromkeys("bcdefghij", "large")
    is_right = torch.tensor([[0.0, 1.0], *[[1.0, 0.0]] * 9])
    images = Scored(Tasks(DataSpec("multiclass", ("x", "y"))), list(subjects), is_right, torch.zeros(10, dtype=int))
    drawn = one_image_each(images, subjects)
    assert (drawn.predictions[:, 0].mean(), set(drawn.ids)) == (0.5, set(subjects))


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
@pytest.mark.parametrize("kind", ["mean", "max"])
def test_held_out_subjects_choose_the_rule_that_made_them_and_calibrate_it(task, kind):
    random, count = np.random.default_rng(0), 2000
    subjects, truth = np.arange(4 * count) // 4, random.random(count) < 0.5
    shows = truth[subjects] & ((np.arange(4 * count) % 4 == 0) | (kind == "mean"))
    signal = (2.5 if kind == "max" else 0.8) * shows + random.normal(size=4 * count) - 1
    share = 1 / (1 + np.exp(-signal))
    predictions = {"multiclass": np.stack([1 - share, share], axis=1), "multilabel": share[:, None]}.get(task)
    predictions = 1e6 + signal[:, None] if predictions is None else predictions
    labels = np.eye(2)[truth.astype(int)][:, -predictions.shape[1] :] + 1e6 * (task == "regression")
    evidence = {each: evidence_of(predictions, subjects, task, each) for each in ("mean", "max")}
    rule = HeldOut(task, evidence, labels, np.arange(count)).choose(np.arange(count // 2))
    assert rule["kind"] == kind
    answers, labels = join(predictions, subjects, task, rule)[count // 2 :, -1], labels[count // 2 :, -1]
    for part in np.array_split(answers.argsort(), 2 if task == "regression" else 3):  # a line cannot bend to 0 and 1
        assert answers[part].mean() == pytest.approx(labels[part].mean(), abs=0.08)


def test_the_report_shows_a_plant_and_marks_the_leaf_that_decided(project, page):
    page.goto((project / "run/report.html").as_uri())
    assert "on 40 subjects" in page.locator(".result").first.inner_text()
    page.locator("#classes button.link", has_text="sick").first.click()
    caption = page.locator("#cell figcaption").first.inner_text()
    assert "The framed one decided" in caption
    assert "_1.png" in caption
    assert page.locator("#cell img").first.evaluate("image => image.naturalWidth") > 80
