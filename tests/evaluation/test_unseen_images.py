"""No score counts an image that the model has learned from. On noise, whose labels are random, none beats chance."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import timm
import torch
from helpers import ROOT, class_folders, cli, column, log_of, metrics, picture, read, refused, rows, save, train, write
from PIL import Image

from imgcls import ClassifierModule, FolderDataModule

pytestmark = pytest.mark.usefixtures("blank_plots")

MEMORISING = ["model=net_full", "augment=none", "data.batch_size=32", "trainer.max_epochs=25", "optimizer.lr=0.01"]
OURS = re.findall(r"(?m)^  (\w+):$", (ROOT / "configs/auto.yaml").read_text("utf-8").partition("\ncandidates:")[2])
AUTO = [
    *(f"~candidates.{name}" for name in OURS),
    "trainer=cpu",
    "data.image_size=8",
    "cross_validate=false",
    "~report",
]


def noise(root, count, seed):
    random = np.random.default_rng(seed)
    for number in range(count):
        scene = Image.fromarray(random.integers(0, 256, (6, 6, 3), np.uint8)).resize((64, 64), Image.BICUBIC)
        save(scene, Path(root, "ab"[number % 2], f"{number}.png"))
    return Path(root)


def saved_again(source, target, suffix, change=lambda image: image):
    for number, file in enumerate(sorted(Path(source).rglob("*.png"))):
        save(change(Image.open(file)), Path(target, file.parent.name, f"copy{number}{suffix}"))


def folder(root):
    return ["data=folder", f"data.root={root}"]


def evaluate(*words):
    name = f"scored{len(list(Path().glob('scored*')))}"
    cli("evaluate", *words, f"run_dir={name}")
    return metrics(name)


def candidate(*keys):
    return f"+candidates.own={{recipe:{['model=net_full', 'augment=none', *keys]},sides:[8],epochs:[2,2]}}"


def test_no_way_to_get_a_score_beats_chance_on_noise(jobs_in_process):
    noise("noise/train", 300, seed=1)
    noise("noise/test", 80, seed=2)
    keys = [*folder("noise"), *MEMORISING]
    first, other = train(*keys), train(*keys, "data.split_seed=5", "data.val_fraction=0.6")
    assert float(rows(first / "history.csv")[-1]["train_accuracy"]) > 0.95  # so a leak would show
    keys = [word for word in keys if "epochs" not in word]
    folds = train(*keys, "data.folds=2", "trainer.max_epochs=15", command="crossval")

    # This teacher has learned some of the test images, which the unlabelled folder holds too.
    shutil.copytree("noise/train", "taught")
    for name in ("a", "b"):
        for file in sorted(Path("noise/test", name).iterdir())[:10]:
            shutil.copy(file, f"taught/{name}/t{file.name}")
    teacher = train(*folder("taught"), *MEMORISING, "data.val_fraction=0.25")
    saved_again("noise/test", "unlabelled", ".bmp")
    distil = ["module=distil", f"module.teacher={teacher}", "module.unlabelled=unlabelled", "module.teacher_share=1"]
    student = train(*keys, *distil, "trainer.max_epochs=10")

    second = train(*keys, f"init_from={first}", "seed=3", "trainer.max_epochs=2")
    saved_again("noise/train", "moved", ".jpg", lambda image: image.resize((56, 56)))
    results = {
        "train": metrics(first),
        "init_from": metrics(second),
        "init_from, twice": metrics(train(*keys, f"init_from={second}", "seed=4")),
        "crossval": metrics(folds),
        "crossval from a run": metrics(train(*keys, f"init_from={first}", "data.folds=2", command="crossval")),
        "distillation": metrics(student),
        "evaluate": evaluate(f"checkpoint={first}", *folder("moved")),
        "evaluate a descendant": evaluate(
            f"checkpoint={shutil.copy(second / 'checkpoints/last.ckpt', 'alone.ckpt')}", *folder("moved")
        ),
        "evaluate a student": evaluate(f"checkpoint={student}", *folder("unlabelled")),
        "evaluate folds": evaluate(f"checkpoint={folds}", *folder("moved")),
        "an ensemble": evaluate(f"checkpoint=[{first},{other},{folds}]", *folder("moved")),
    }
    # This donor has learned three quarters of the test images, and none that `auto` trains or validates on.
    donor = train(*folder("noise/test"), *MEMORISING, "data.val_fraction=0.25")
    inherited = {
        "auto with init_from": [candidate(f"init_from={donor}", "optimizer.lr=1e-5")],
        "auto with a teacher": [candidate("optimizer.lr=0.01"), "module=distil", f"module.teacher={donor}"],
    }
    for way, words in inherited.items():
        cli("auto", *folder("noise"), *AUTO, *words, f"run_dir={way}")
        results[way] = metrics(way)
        assert (results[way]["test"]["count"], results[way]["test"]["left_out"]) == (20, 60)
    grid = train(*keys, f"init_from={donor}", "-m", "optimizer.weight_decay=0,0.1")
    search = train(*keys[:3], f"init_from={donor}", "trials=2", command="tune")
    results |= {str(job): metrics(job.parent) for job in (*grid.glob("*/metrics.json"), *search.glob("*/metrics.json"))}
    cli("compare", f"runs={grid}", "run_dir=compared")
    assert all(float(row["test_accuracy"]) < 0.85 for row in rows("compared/comparison.csv"))
    for way, result in results.items():
        scored = {split: entry for split, entry in result.items() if isinstance(entry, dict) and "count" in entry}
        assert scored, way
        for split, entry in scored.items():
            # Luck gives more than this, 3.1 standard errors, in one case of a thousand.
            assert entry["accuracy"] < 0.5 + 1.55 / entry["count"] ** 0.5, (way, split, entry)
    assert (results["evaluate"]["test"]["count"], results["evaluate"]["test"]["left_out"]) == (60, 240)
    assert results["crossval from a run"]["oof"]["left_out"] == 240
    assert results["evaluate folds"]["oof"]["count"] == 300
    tested = results["distillation"]["test"]
    assert 10 < tested["left_out"] <= 20
    assert f"{tested['count']} unlabelled images are left out" in log_of(student)


def test_copies_that_the_split_parted_are_left_out_as_evaluate_leaves_them_out():
    noise("noise", 40, seed=7)
    saved_again("noise", "noise", ".bmp")
    run = train(*folder("noise"), "data.group_duplicates=false", "data.val_fraction=0.5")
    val = metrics(run)["val"]
    assert val["left_out"] > 10
    assert val["accuracy"] == pytest.approx(float(rows(run / "history.csv")[0]["val_accuracy"]))
    assert evaluate(f"checkpoint={run}")["val"] == val | {"left_out": 0}  # it takes the split from the run
    cli("train", f"resume={run}", "trainer.max_epochs=2")
    assert metrics(run)["val"]["left_out"] == val["left_out"]

    for number in range(24):
        save(picture(number % 2), f"same/{'ab'[number % 2]}/{number}.png")
    assert "Every validation image is a copy" in refused(
        *folder("same"), "data.group_duplicates=false", command="crossval"
    )


def test_one_epoch_has_one_score_everywhere(monkeypatch, jobs_in_process):
    """In 16 bits and with cached features, the score during training is a little off."""
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit").state_dict(), "vit.pth")
    noise("noise", 60, seed=8)
    write("t.csv", "id,label\n" + "".join(f"{file},{at}\n" for at, file in enumerate(Path("noise").rglob("*.png"))))
    vit = ["model=dinov2_small", "model.name=test_vit", "model.pretrained=vit.pth", "data.image_size=32"]
    grid = train(
        "data=csv", "data.table=t.csv", "data.task=regression", *vit, "trainer.precision=bf16-mixed", "-m", "seed=1,2"
    )
    cli("compare", f"runs={grid}", "run_dir=compared")
    for row in rows("compared/comparison.csv"):
        run = grid / row["run"]
        val, during = metrics(run)["val"], float(rows(run / "history.csv")[0]["val_mae"])
        assert metrics(run)["val_last_epoch"] == val
        assert evaluate(f"checkpoint={run}")["val"]["mae"] == pytest.approx(val["mae"], rel=1e-6) != during
        assert re.search(rf"{row['run']} .* {row['val_mae']} +{row['val_mae']}", log_of(grid))


def test_a_new_validation_split_is_drawn_from_unseen_images_and_stays_on_a_resume():
    class_folders("photos", each=10)
    first = train(*folder("photos"))
    class_folders("photos", ("cat", "dog", "owl"), each=10)
    second = train(*folder("photos"), f"init_from={first}", "seed=1")
    before, after = (column(run / "split.csv", "split") for run in (first, second))
    validated = [image_id for image_id, split in after.items() if split == "val"]
    assert len(validated) == 6
    assert all(before.get(image_id) != "train" for image_id in validated)
    shutil.rmtree(first)
    cli("train", f"resume={second}", "trainer.max_epochs=2")
    assert column(second / "split.csv", "split") == after


def test_with_no_unseen_image_the_score_is_refused_and_the_advice_works(data):
    class_folders("photos")
    everything = train(*folder("photos"), "data.val_fraction=0")
    assert "data.val_fraction=0" in refused(*folder("photos"), f"init_from={everything}")
    train(*folder("photos"), f"init_from={everything}", "data.val_fraction=0")
    assert "learned from all 12" in cli("evaluate", f"checkpoint={everything}", *folder("photos"), status=2)

    class_folders("other/train", seed=1)
    shutil.copytree("photos", "other/test")
    assert "score_test=false" in refused(*folder("other"), f"init_from={everything}")
    assert "test" not in metrics(train(*folder("other"), f"init_from={everything}", "score_test=false"))


def test_evaluate_gives_a_cross_validations_out_of_fold_score(jobs_in_process):
    noise("noise", 60, seed=3)
    folds = train(*folder("noise"), *MEMORISING[:3], "trainer.max_epochs=8", "data.folds=3", command="crossval")
    output = cli("evaluate", f"checkpoint={folds}", "run_dir=scored")
    assert "test" not in metrics("scored")
    assert column("scored/predictions/oof.csv", "label") == column(folds / "predictions/oof.csv", "label")
    assert "] oof: accuracy" in output
    assert "oof_last_epoch" in output


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("data_is_gone", [False, True])
def test_an_older_run_is_known_by_what_it_stored(version, data_is_gone):
    shutil.copytree(ROOT / f"tests/stored_runs/format_{version}", ".", dirs_exist_ok=True)
    if data_is_gone:
        Path("photos").rename("moved")
    else:
        config = Path("run/config.yaml")
        config.write_text(config.read_text("utf-8").replace("/tmp/example", str(Path.cwd())), "utf-8")
        saved_again("photos", "moved", ".bmp")
    scores = evaluate("checkpoint=run", *folder("moved"))["test"]
    assert (scores["count"], scores["left_out"]) == (2, 8)


def test_a_stock_trainer_scores_only_unseen_images():
    noise("noise", 40, seed=4)
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}
    data = FolderDataModule("noise", image_size=32, num_workers=0)
    trainer = pl.Trainer(max_epochs=1, **options)
    trainer.fit(ClassifierModule.for_data(data, "test_resnet", pretrained=False), data)
    trainer.save_checkpoint("model.ckpt")
    module, other = ClassifierModule.load_from_checkpoint("model.ckpt"), FolderDataModule("noise", split_seed=1)
    pl.Trainer(**options).validate(module, other, verbose=False)
    assert module.val_steps.indices.tolist() == data.prepared.inventory.indices("val").tolist()


def test_distinct_parts_under_one_camera_are_neither_withheld_nor_left_out():
    random = np.random.default_rng(0)
    ground = np.asarray(picture(0, size=(96, 96)), float)
    for number in range(60):
        part = (ground + random.normal(0, 2, ground.shape)).clip(0, 255).astype(np.uint8)
        part[number + 10, 20:70] -= np.uint8(20) * np.uint8(number % 2)
        save(Image.fromarray(part), f"parts/{'test' if number >= 40 else 'train'}/{'ab'[number % 2]}/{number}.png")
    save(Image.open("parts/test/a/40.png"), "parts/train/a/copy.bmp")
    run = train(*folder("parts"), "data.val_fraction=0")
    assert list(column(run / "skipped.csv", "reason")) == ["train/a/copy.bmp"]
    assert evaluate(f"checkpoint={run}", *folder("parts/test"))["test"]["left_out"] == 0


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_training_copies_of_test_images_are_withheld(suffix):
    noise("data/train", 60, seed=5)
    saved_again(noise("first", 20, seed=5), "data/test", suffix)
    run = train(*folder("data"))
    splits = list(column(run / "split.csv", "split").values())
    assert (len(splits) - splits.count("test"), splits.count("test")) == (40, 20)
    assert len(rows(run / "skipped.csv")) == 20


def subjects(title, subject_of, count=60):
    lines = [f"image,label,{title}"]
    for number in range(count):
        save(picture(number, number % 2), f"{number}.png")
        lines.append(f"{number}.png,{'ab'[number % 2]},{subject_of(number)}")
    write("t.csv", "\n".join(lines))
    return ["data=csv", "data.table=t.csv"]


@pytest.mark.parametrize("title", ["patient_id", "PatientID", "lesion", "Subject No", "mouse_id"])
def test_a_column_of_subjects_is_found_and_never_parted(title):
    keys = subjects(title, lambda number: f"P{number % 15}" if number < 56 else "unknown")
    run = train(*keys)
    splits = column(run / "split.csv", "split")
    assert all(len({splits[f"{number}.png"] for number in range(first, 56, 15)}) == 1 for first in range(15))
    assert f"the images form 15 groups that share a value of {title}" in log_of(run)
    splits = read(*keys, "data.group_column=null").splits
    assert any(len({splits[f"{number}.png"] for number in range(first, 56, 15)}) > 1 for first in range(15))


@pytest.mark.parametrize(
    ("title", "subject_of"), [("class_id", lambda n: n % 2), ("site_id", lambda n: n % 3), ("age", lambda n: n % 15)]
)
def test_other_repeating_columns_are_no_groups(title, subject_of):
    keys = subjects(title, subject_of)
    assert (
        read(*keys, "data.label_column=label").splits
        == read(*keys, "data.label_column=label", "data.group_column=null").splits
    )


def test_a_subject_in_the_users_own_test_split_is_withheld_from_training():
    subjects("patient_id", lambda number: number // 4)
    header, *lines = Path("t.csv").read_text("utf-8").splitlines()
    write("test.csv", "\n".join([header, *lines[50:]]))
    write("t.csv", "\n".join([header, *lines[:50]]))
    keys = ["data=csv", "data.table=t.csv", "data.test_table=test.csv"]
    assert list(column(train(*keys) / "skipped.csv", "reason")) == ["48.png", "49.png"]

    write("test.csv", "\n".join([header, *lines[::4]]))
    write("t.csv", "\n".join([header, *(line for at, line in enumerate(lines) if at % 4)]))
    assert "data.group_column=null" in refused(*keys)


def test_augmented_versions_of_a_photo_stay_together():
    for number in range(60):
        save(picture(number), f"data/{'ab'[number // 3 % 2]}/IMG_{number // 3}_jpg.rf.{number:032x}.jpg")
    splits = column(train(*folder("data")) / "split.csv", "split")
    assert len({(image_id.partition(".rf.")[0], split) for image_id, split in splits.items()}) == 20


def test_the_closing_lines_lead_with_a_score_that_no_choice_lifted():
    noise("noise", 60, seed=6)
    run = train(*folder("noise"), *MEMORISING[:3], "trainer.max_epochs=12", "optimizer.lr=0.01")
    last, picked = (metrics(run)[split]["accuracy"] for split in ("val_last_epoch", "val"))
    assert last == pytest.approx(float(rows(run / "history.csv")[-1]["val_accuracy"]))
    assert last < picked
    result = (run / "README.md").read_text("utf-8").partition("Result:")[2].strip()
    assert result.startswith(f"val_last_epoch: accuracy {last:.4f}")


def test_validation_and_test_that_disagree_are_explained(trained):
    class_folders("shop/train", each=50)
    class_folders("shop/test", ("dog", "cat"), each=10, seed=1)
    assert "disagree beyond their 95% intervals" in log_of(train(*folder("shop"), "optimizer.lr=0.03"))
    assert "disagree" not in log_of(trained)
