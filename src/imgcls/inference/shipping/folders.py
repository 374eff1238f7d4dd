"""What stands beside model.onnx: a script or a page, and a README."""

import hashlib
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape

from ...errors import UserError
from ...evaluation.intervals import interval
from ...evaluation.scored import read_predictions
from ...runs.folder import RunFolder
from ...runs.groups import read_groups
from ..deployed import Deployed
from ..export import metadata
from .extras import extras_source
from .web_runtime import VERSION, write_runtime

MODEL = "model.onnx"
TEMPLATES = Path(__file__).with_name("templates")
_SPLITS = {"test": "test", "oof": "out-of-fold", "val": "validation"}


def require_shippable(model: Deployed, kind: str) -> None:
    preprocess = model.preprocess
    if preprocess.takes_points:
        raise UserError(f"format={kind} is for images, and this model classifies points (x, y). Use format=onnx.")
    if kind == "web" and (preprocess.value_range or preprocess.bands):
        raise UserError(
            "This model reads values of over 8 bits, or chosen bands, which a browser does not decode. Use format=python."
        )


def write_script(folder: Path, model: Deployed) -> None:
    for name in ("predict.py", "requirements.txt"):
        shutil.copyfile(TEMPLATES / name, folder / name)
    if source := extras_source(model.tasks.spec, model.inputs):
        (folder / "extras.py").write_text(source, encoding="utf-8")


def write_site(folder: Path, model: Deployed) -> None:
    if (folder / f"{MODEL}.data").exists():
        raise UserError("This model is too large for a browser. Export one of its members, or use format=python.")
    write_runtime(folder)
    for name in ("page.css", "page.js", "worker.js"):
        shutil.copyfile(TEMPLATES / name, folder / name)
    # Each address changes with its file, so a browser never pairs a new page with an old model from its cache.
    contents = {file.name: file.read_bytes() for file in folder.iterdir()}
    files = {
        name: {"address": f"{name}?{hashlib.sha256(content).hexdigest()[:12]}", "bytes": len(content)}
        for name, content in contents.items()
    }
    columns = list(metadata(model).get("input_columns", {}).items())
    reading = {"decode_size": model.decode_size, "allows_loss": model.allows_loss}
    _render("index.html", folder, about={"targets": _targets(model), "columns": columns, "files": files, **reading})


def write_readme(folder: Path, model: Deployed, kind: str, runs: Sequence[RunFolder], is_int8: bool) -> None:
    """`runs` are those that scored the model, or else each of its members."""
    scores = [list(_scores(run)) if run.metrics.exists() else [] for run in runs]
    values = {"kind": kind, "targets": _targets(model), "scores": scores, "is_int8": is_int8, "runtime": VERSION}
    _render("README.md", folder, facts=metadata(model), **values)


def _targets(model: Deployed) -> list[dict[str, Any]]:
    return [
        {"name": name, "task": task.spec.task, "classes": list(task.classes), "favoured": task.favoured}
        for name, task in model.tasks.items()
    ]


def _scores(run: RunFolder) -> Iterator[dict[str, Any]]:
    """Each target's headline metric on each split, with its 95% interval."""
    for target, view in run.targets().items():
        metrics = view.read_metrics()
        for split in (split for split in _SPLITS if split in metrics and view.predictions(split).exists()):
            scored = read_predictions(view, split)
            name, entry = scored.task.headline[0], metrics[split]
            if entry.get(name) is not None:
                bounds = interval(name, scored, read_groups([run], scored.ids))
                yield {"target": target, "split": _SPLITS[split], "metric": name, "bounds": bounds, "entry": entry}


def _render(name: str, folder: Path, **values: Any) -> None:
    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters["text"] = lambda text: re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))  # in Markdown
    jinja.filters["quoted"] = shlex.quote
    jinja.filters["figure"] = lambda value: "–" if value is None or value != value else f"{value:.3g}"
    (folder / name).write_text(jinja.get_template(f"{name}.jinja").render(values), encoding="utf-8")
