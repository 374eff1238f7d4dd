"""The Gradio page: drop in images, and see what the model says about each."""

import itertools
from pathlib import Path
from typing import Any

import gradio

from ...errors import UserError
from ...images.picture import BadImageError
from ..page import render
from .answers import ServedModel

MOST_IMAGES = 32  # in one drop
_DELETE_UPLOADS = (60, 600)  # each minute, those that are ten minutes old


def make_page(model: ServedModel, title: str, top: int) -> gradio.Blocks:
    """`top` is how many of the likeliest classes are shown."""
    drops = itertools.count()

    def describe(file: Path, cells: dict[str, str]) -> dict[str, Any]:
        try:
            return {"name": file.name, **model.answer(file, cells, with_pictures=True)}
        except (BadImageError, UserError) as error:
            return {"name": file.name, "error": str(error)}

    def show_answers(files: list[str], *typed: str | None) -> tuple[None, str]:
        """Empties the drop area too, so that it is ready for the next images."""
        cells = {column.name: cell or "" for column, cell in zip(model.predictor.inputs, typed, strict=True)}
        answers = [describe(Path(file), cells) for file in files[:MOST_IMAGES]]
        tasks, left_out = model.predictor.tasks, len(files[MOST_IMAGES:])
        return None, render("answers.html", answers=answers, tasks=tasks, top=top, left_out=left_out, drop=next(drops))

    with gradio.Blocks(title=title, analytics_enabled=False, delete_cache=_DELETE_UPLOADS) as page:
        gradio.HTML(render("serve.html", title=title, predictor=model.predictor, detector=model.detector))
        fields = [
            gradio.Dropdown(["", *column.categories], value="", label=column.name)
            if column.categories
            else gradio.Textbox(label=column.name, placeholder="A number, or nothing if it is unknown")
            for column in model.predictor.inputs
        ]
        # Not gradio.Image, which would decode the file in its own way and so change the answer.
        uploads = gradio.File(label="Images", file_count="multiple", height=180)
        results = gradio.HTML(elem_id="answers")
        uploads.upload(show_answers, [uploads, *fields], [uploads, results], api_visibility="private")
    return page
