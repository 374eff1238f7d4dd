"""What users do to their clone: extend it, rename it, trim it and package it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, column, log_of, metrics, picture, pretrained_or_skip, quick, rows, save, weights, write

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["name"]


@pytest.fixture
def clone():
    for folder in ("src", "configs", "scripts", "docs", "tests"):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("__pycache__", "local"))
    for file in ("pyproject.toml", "README.md", "LICENSE", "Makefile"):
        shutil.copy(ROOT / file, file)


def run_all(commands, package=PROJECT, path="src"):
    """In one process, which imports the package from `path`."""
    code = (
        f"import {package}; from {package}.commands.cli import main, tune_memory; tune_memory()\n"
        f"assert {package}.__file__.startswith({str(Path(path).resolve())!r})\n"
        f"for words in {commands!r}: assert main(words) == 0, words"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(path).resolve())}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr


def follow_the_guide(page, wanted):
    """Write the page's files, and run those of its commands that are `wanted`."""
    guide = Path(page).read_text("utf-8")
    for name, content in re.findall(r"(?s)```\w+\n# (\S+)\n(.*?)```", guide):
        Path(name).write_text(content, "utf-8")
    table = ["id,label,age"]
    for number in range(80):
        label = ("cat", "dog")[number % 2]
        table.append(f"{save(picture(number, number % 2), f'pets/{label}.{number}.jpg')},{label},{1 + number % 2}")
    write("pets.csv", "\n".join(table))
    run_all([shlex.split(line) for line in re.findall(r"(?m)^imgcls (.*)", guide) if wanted(line)])


def assert_it_resumed_predicted_and_exported(name):
    assert len(rows(f"runs/{name}/history.csv")) == 3
    scored = column(f"runs/{name}/predictions/val.csv", "label")
    assert {f"pets/{image}": label for image, label in column(f"{name}.csv", "label").items()}.items() >= scored.items()
    assert Path(f"{name}.onnx").exists()


def test_the_guides_modules(clone):
    follow_the_guide("docs/extending.md", lambda line: re.search("runs/(heads|worst|by_hand)", line))
    assert_it_resumed_predicted_and_exported("heads")
    assert_it_resumed_predicted_and_exported("worst")
    assert metrics("runs/by_hand")["val"]["accuracy"] > 0.9
    first, *_, last = rows("runs/heads/history.csv")
    assert float(last["train_number_loss"]) < float(first["train_number_loss"])
    recalls = [float(row["val_worst_recall"]) for row in rows("runs/worst/history.csv")]
    assert metrics("runs/worst")["val"]["worst_recall"] == pytest.approx(max(recalls))


@pytest.mark.download
def test_the_guides_arcface(clone):
    published = pretrained_or_skip("resnet18.a1_in1k")
    follow_the_guide("docs/extending.md", lambda line: "runs/arcface" in line)
    assert_it_resumed_predicted_and_exported("arcface")
    learned = weights("runs/arcface")
    assert learned["loss.sharpness"] != 1
    assert (learned["classifier.net.backbone.conv1.weight"] - published.conv1.weight).abs().max() < 0.02
    assert metrics("runs/arcface")["val"]["accuracy"] > 0.8


def test_the_guides_other_examples(clone):
    follow_the_guide("docs/extending.md", lambda line: re.search("runs/(gem|parts|pets)", line))
    assert len(rows("runs/gem/history.csv")) == 3
    assert Path("model.onnx").exists()
    assert metrics("runs/gem")["val"]["accuracy"] > 0.5
    assert metrics("runs/parts")["val"]["accuracy"] > 0.8
    assert log_of("runs/parts").count("Norm of the weights") == 2
    assert metrics("runs/pets")["classes"] == ["cat", "dog"]
    assert len(rows("predictions.csv")) == 80


@pytest.mark.skipif(PROJECT != "img" + "cls", reason="a project is renamed only once")
def test_a_renamed_project_opens_the_runs_from_before(clone, trained, photos):
    shutil.copytree(trained, "old")
    rename = ["make", "rename", "NAME=petals", f"PYTHON={sys.executable}"]
    subprocess.run(rename if shutil.which("make") else [sys.executable, "scripts/rename.py", "petals"], check=True)
    assert not Path(".venv").exists()
    files = [file for file in Path().rglob("*") if file.is_file() and not {"old", "stored_runs"} & set(file.parts)]
    assert [file for file in files if PROJECT.encode() in file.read_bytes().lower() and file.name != "LICENSE"] == []

    predict = ["predict", "checkpoint=old", f"input={photos}"]
    run_all([predict, ["train", "resume=old", "trainer.max_epochs=5"]], "petals")
    assert column(trained / "predictions/test.csv", "label").items() <= column("predictions.csv", "label").items()
    assert len(rows("old/history.csv")) == 5


@pytest.mark.skipif(not shutil.which("bash"), reason="the page's commands are bash")
def test_training_survives_deleting_experiments_and_analysis(clone, data, photos):
    removals = re.findall(r"(?m)^rm .*", Path("docs/architecture.md").read_text("utf-8"))
    subprocess.run(["bash", "-ec", "\n".join(removals)], check=True)
    for config in (Path("configs/train.yaml"), Path("configs/evaluate.yaml")):
        config.write_text(re.sub(r"(?m)^report:.*\n.*\n", "", config.read_text("utf-8")), "utf-8")
    assert not any(Path("src", PROJECT, folder).exists() for folder in ("experiments", "analysis"))

    train = ["train", *quick(*data, "run_dir=run", report=True)]
    others = [["predict", f"input={photos}"], ["evaluate"], ["export", "format=torchscript"]]
    run_all([train, *([*words, "checkpoint=run"] for words in others)])
    assert "Warning" not in log_of("run")
    assert len(rows("predictions.csv")) == len(rows("run/split.csv"))


@pytest.mark.skipif(not (shutil.which("bash") and shutil.which("perl")), reason="the pages' commands need them")
def test_training_survives_deleting_subjects_boxes_and_good_only(clone, data, photos):
    pages = [page for name in ("subjects", "boxes", "good-only") if (page := Path(f"docs/{name}.md")).exists()]
    removals = [line for page in pages for line in re.findall(r"(?m)^(?:rm|perl) .*", page.read_text("utf-8"))]
    subprocess.run(["bash", "-ec", "\n".join(removals)], check=True)
    assert [file for file in Path("src").rglob("*.py") if re.search("subject|boxes|good_only", str(file))] == []
    linter = "import sys; from importlinter.cli import lint_imports; sys.exit(lint_imports(no_cache=True))"
    subprocess.run([sys.executable, "-c", linter], env=os.environ | {"PYTHONPATH": "src"}, check=True)

    table = write("table.csv", "\n".join(["file", *map(str, Path(photos).rglob("*.png"))]))
    others = [["predict", f"input={table}", f"images={photos}"], ["evaluate", "~report"], ["export", "format=python"]]
    run_all([["train", *quick(*data, "run_dir=run", report=True)], *([*words, "checkpoint=run"] for words in others)])
    assert "Warning" not in log_of("run")
    assert len(rows("predictions.csv")) == len(rows("run/split.csv"))


def test_the_wheel_trains_outside_the_checkout(data):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
    run_all([["train", *quick(*data, "run_dir=run", report=True)]], path="site")
    assert Path("run/report.html").exists()
    assert Path("run/code/configs/train.yaml").exists()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_git_ignores_no_source_file():
    files = [str(file) for folder in ("src", "tests", "scripts") for file in (ROOT / folder).rglob("*.py")]
    ignored = subprocess.run(["git", "check-ignore", "--no-index", *files], cwd=ROOT, capture_output=True, text=True)
    assert ignored.stdout == ""
