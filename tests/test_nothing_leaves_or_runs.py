"""By default nothing private leaves the machine, and nothing that came with the data is run."""

import io
import os
import subprocess
import sys
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from helpers import ROOT, class_folders, cli, finish, picture, quick, refused, rows, save, start, write
from PIL import EpsImagePlugin

import imgcls

# For each library: the variable, its value for off, and the library's file that reads or documents it.
SWITCHES = {
    "onnxruntime": ("ORT_DISABLE_TELEMETRY", "1", "Privacy.md"),
    "mlflow": ("MLFLOW_DISABLE_TELEMETRY", "true", "environment_variables.py"),
    "huggingface_hub": ("HF_HUB_DISABLE_TELEMETRY", "1", "constants.py"),
    "wandb": ("WANDB_ERROR_REPORTING", "false", "env.py"),
    "gradio": ("GRADIO_ANALYTICS_ENABLED", "False", "analytics.py"),
}


@pytest.fixture
def planted(monkeypatch):
    """Files in the current folder, named as modules that Python would import. Each leaves a mark if it is run."""
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    for name in ("random", "__future__", "typing", "pathlib", "json", "submitit", "torch"):
        write(f"{name}.py", "open(__file__ + '.ran', 'w')\nraise SystemExit(f'{__file__} was run')")
    yield
    assert list(Path().glob("*.ran")) == []


def test_a_queue_its_job_and_the_jobs_ranks_import_nothing_from_the_current_folder(data, planted, monkeypatch):
    write("mine/my_loss.py", "import torch\nclass Loss(torch.nn.CrossEntropyLoss): pass")
    monkeypatch.setenv(
        "PYTHONPATH", str(Path("mine").resolve()), prepend=os.pathsep if os.getenv("PYTHONPATH") else None
    )
    keys = quick(*data, "trainer=ddp_cpu", "loss=cross_entropy", "loss._target_=my_loss.Loss")
    finish(start("train", "-m", *keys, "run_dir=grid"))
    assert len(rows("grid/results.csv")) == 1


def test_nor_does_a_job_on_a_cluster(planted):
    from imgcls.experiments.launchers import ClusterSlot
    from imgcls.runs.folder import RunFolder

    Path("job").mkdir()
    ClusterSlot("local", {"timeout_min": 2}).start(RunFolder(Path("job").resolve())).job.wait()
    assert "Error:" in Path("job/output.txt").read_text()  # ours, as the folder holds no run


def test_a_users_own_program_keeps_its_path():
    write("mine/__init__.py", "import imgcls")
    write("mine/__main__.py", "import beside")
    write("beside.py", "")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONSAFEPATH"}
    subprocess.run([sys.executable, "-m", "mine", "imgcls"], env=environment, check=True)


def printed_by(*words, **chosen):
    switches = [name for name, _, _ in SWITCHES.values()]
    environment = {name: value for name, value in os.environ.items() if name not in switches} | chosen
    return subprocess.check_output([sys.executable, *words], env=environment, text=True)


@pytest.mark.parametrize("library", SWITCHES)
def test_telemetry_is_off_unless_the_user_chooses(library):
    name, off, file = SWITCHES[library]
    code = f"import imgcls, os; print(os.getenv({name!r}))"
    assert printed_by("-c", code).strip() == off
    assert printed_by("-c", code, **{name: "mine"}).strip() == "mine"
    if spec := find_spec(library):
        assert name in Path(spec.origin).with_name(file).read_text("utf-8")


def test_the_onnx_script_turns_telemetry_off_before_the_import():
    write("fake/onnxruntime.py", "import os; print(os.getenv('ORT_DISABLE_TELEMETRY')); raise SystemExit")
    assert printed_by(ROOT / "src/imgcls/inference/shipping/templates/predict.py", PYTHONPATH="fake").strip() == "1"


def test_an_eps_file_named_jpg_does_not_reach_ghostscript(trained, monkeypatch):
    opened = []
    monkeypatch.setattr(EpsImagePlugin.EpsImageFile, "_open", lambda image: opened.append(image.filename))
    save(picture(0), class_folders("photos") / "cat/drawing.jpg", format="EPS")
    assert "drawing.jpg" in refused("data=folder", "data.root=photos")
    cli("predict", f"checkpoint={trained}", "input=photos", status=2)
    assert opened == []


@pytest.mark.parametrize("keys", ["output=model.pt", "output=model.onnx quantize=int8"])
def test_an_export_holds_no_path_of_this_machine(trained, keys):
    content = cli("export", f"checkpoint={trained}", *keys.split()) and next(Path().glob("model.*")).read_bytes()
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
    for folder in (Path(imgcls.__file__).parent, Path(torch.__file__).parent, trained.parent, Path.cwd()):
        assert bytes(folder) not in content
