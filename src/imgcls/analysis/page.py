"""One offline HTML file from a template. Jinja escapes every value, so users' text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from ..system.files import write_text
from .private_paths import PrivatePaths


def write_page(path: Path, template: str, start: str | None = None, **values: Any) -> None:
    """No absolute path gets into the page. `start` is the folder where the command began, if not the current one."""
    id_folder, classes = (values.get("review") or {}).get("id_folder", ""), values.get("classes", ())
    # A link would spell out a path that the user has kept in an environment variable.
    may_link = "${oc.env" not in str(values["config"].get("data") if "config" in values else values.get("command"))
    paths = PrivatePaths(path.absolute(), start or str(Path.cwd()), id_folder, set(classes), may_link)
    write_text(path, render(template, **paths.hide(values)))


def render(template: str, **values: Any) -> str:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    jinja.filters["number"] = _number
    jinja.filters["yaml"] = lambda settings: yaml.safe_dump(settings, allow_unicode=True, sort_keys=False)
    return jinja.get_template(template).render(values)


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def jpeg_uri(pixels: np.ndarray) -> str:
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]).save(
        file := io.BytesIO(), "JPEG", quality=75
    )
    return data_uri(file.getvalue(), "jpeg")


def _number(value: float | None) -> str:
    if value is None or value != value:
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
