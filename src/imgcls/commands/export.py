"""`imgcls export`. It makes and checks its files in a temporary folder, and only then writes them."""

import shlex
import shutil
import tempfile
from pathlib import Path

from omegaconf import DictConfig

from ..config.nodes import plain
from ..config.values import require_choice
from ..errors import UserError, some
from ..inference.deployed import Deployed
from ..inference.export import largest_difference, load_onnx, load_torchscript, write_onnx, write_torchscript
from ..inference.held_out import scored_runs
from ..inference.predictor import Predictor
from ..inference.shipping.folders import MODEL, require_shippable, write_readme, write_script, write_site
from ..runs.outputs import protected_output
from ..system.console import log
from ..system.files import absolute_path, write_atomically
from .steps.export_check import require_answers_of_predict

_SUFFIXES = {"onnx": ".onnx", "torchscript": ".pt"}
_FOLDERS = {"python": "shipped", "web": "site"}
_USUAL_NAMES = ("README.md", "requirements.txt", "predict.py", "index.html")  # which a project or a site has too


def run(cfg: DictConfig) -> Path:
    kind, output = _kind_and_output(cfg)
    if not isinstance(cfg.tolerance, int | float):
        raise UserError(f"tolerance={cfg.tolerance} must be a number, such as 1e-4.")
    if require_choice(cfg, "quantize", [None, "int8"]) and kind == "torchscript":
        raise UserError("quantize=int8 uses ONNX Runtime's tools. Set format=onnx, and an output that ends in .onnx.")
    checkpoints = plain(cfg.checkpoint)
    predictor = Predictor(
        checkpoints, "cpu", weights=plain(cfg.weights), min_recall=cfg.min_recall, positive=cfg.positive
    )
    members = [member for member in predictor.members if member.weight]
    if cfg.quantize and (len(members) > 1 or cfg.min_recall):
        raise UserError("quantize=int8 takes one model, and no min_recall.")
    if cfg.min_recall and "subjects" in predictor.tasks.spec.decisions and kind != "python":
        raise UserError("This model's min_recall holds for subjects, and only format=python joins their images.")
    model = Deployed(members, predictor.tasks).requires_grad_(False).eval()
    if kind in _FOLDERS:
        require_shippable(model, kind)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        file = folder / (MODEL if kind in _FOLDERS else output.name)
        _write_checked(cfg, kind, file, predictor, model)
        if cfg.quantize:
            from .steps.export_int8 import quantized

            file.write_bytes(quantized(cfg, file.read_bytes(), members[0].classifier, members[0].path))
        if kind == "web":
            write_site(folder, model)
        if kind in _FOLDERS:
            runs = scored_runs(checkpoints if isinstance(checkpoints, list) else [checkpoints])
            write_readme(folder, model, kind, runs, bool(cfg.quantize))
        size = _deliver(file, output if kind in _FOLDERS else output.parent, members[0].path)

    log.info(f"Wrote {output} ({size / 1e6:,.2f} MB)")
    if kind == "python":
        log.info(
            f"It runs wherever its requirements.txt is installed: python {shlex.quote(str(output / 'predict.py'))} --help"
        )
    if kind == "web":
        serve = f"python -m http.server 8000 --bind 127.0.0.1 --directory {shlex.quote(str(output))}"
        log.info(f"To try it, run this and open http://localhost:8000: {serve}")
    return output


def _kind_and_output(cfg: DictConfig) -> tuple[str, Path]:
    by_suffix = "torchscript" if str(cfg.output).lower().endswith(_SUFFIXES["torchscript"]) else "onnx"
    kind = require_choice(cfg, "format", [None, *_SUFFIXES, *_FOLDERS]) or by_suffix
    output = absolute_path(cfg.output or _FOLDERS.get(kind) or f"model{_SUFFIXES[kind]}")
    if kind in _SUFFIXES:
        if output.suffix.lower() != _SUFFIXES[kind]:
            raise UserError(
                f"output={cfg.output} must end in {_SUFFIXES[kind]} for format={kind}. Change one of the two."
            )
    elif output.is_file() or output.suffix.lower() in _SUFFIXES.values():
        raise UserError(f"format={kind} writes a folder, and output={cfg.output} names a file. Name a new folder.")
    elif (taken := [name for name in _USUAL_NAMES if (output / name).exists()]) and not (output / MODEL).exists():
        raise UserError(f"{output} is no earlier export, and has its own {some(taken)}. Name a new folder.")
    return kind, output


def _write_checked(cfg: DictConfig, kind: str, file: Path, predictor: Predictor, model: Deployed) -> None:
    write, load = (write_torchscript, load_torchscript) if kind == "torchscript" else (write_onnx, load_onnx)
    write(model, file)
    exported = load(model, file)
    difference = largest_difference(model, exported)
    if not difference <= cfg.tolerance:
        raise UserError(
            f"The export differs from the checkpoint by {difference:.1e}, over tolerance={cfg.tolerance}, so it was "
            "not written. Does the network draw random numbers, or branch on its input? Try the other format=."
        )
    log.info(f"Largest difference from the checkpoint, at two batch sizes: {difference:.1e}")
    if kind == "python":
        write_script(file.parent, model)
    tried = file.with_name("predict.py") if kind == "python" else exported
    require_answers_of_predict(predictor, model, tried, cfg.tolerance)


def _deliver(model_file: Path, target: Path, checkpoint: Path) -> int:
    """Copy the model and all that lies beside it, and return their size."""
    files = sorted(model_file.parent.iterdir())
    for file in files:
        with (
            protected_output(target / file.name, checkpoint if file.name.startswith(model_file.name) else None) as path,
            write_atomically(path, binary=True) as copy,
            file.open("rb") as original,
        ):
            shutil.copyfileobj(original, copy)
    return sum(file.stat().st_size for file in files)
