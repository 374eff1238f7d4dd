"""A checkpoint as one file that needs no Python: uint8 pictures in, calibrated predictions out."""

import io
import json
import logging
import warnings
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import torch
from torch import Tensor

from ..errors import UserError
from ..spec import LONE, InputColumn, Preprocess
from ..tables.cells import TRUTHS
from ..tasks.input_columns import UNKNOWN, encode_column
from ..tasks.kinds import Ordinal, Task
from .column_reader import as_onnx_input
from .deployed import Deployed

Runner = Callable[..., Tensor | tuple[Tensor, ...]]
MOST_ONNX_BYTES = 2_000_000_000  # of weights in the file itself, whose format ends at 2 GiB
_TRACED_SIZE = (37, 53)
_RESIZE_RULES = {
    "stretch": "resize the whole image to the size",
    "pad": "resize the image to fit inside the size, and centre it on black",
    "crop": "cut the largest centred part that has the size's proportions, and resize it",
}


def metadata(model: Deployed) -> dict[str, Any]:
    preprocess, tasks = model.preprocess, model.tasks
    facts = {
        **{"task": tasks.spec.task, "classes": [], **tasks.spec.decisions},
        **(_describe(tasks[LONE]) if LONE in tasks else {"targets": {name: _describe(tasks[name]) for name in tasks}}),
        "image_size": list(preprocess.size),
        "channels": preprocess.channels,
        "resize": preprocess.resize,
        "resize_rule": f"{_RESIZE_RULES[preprocess.resize]}; shrink by area averaging, then enlarge bilinearly",
        "thresholds": model.models[0].thresholds if len(model.models) == 1 else [],
        "allows_loss": model.allows_loss,
        **_reading(preprocess),
    }
    if model.decode_size:
        facts["decode_size"] = list(model.decode_size)
    if model.inputs:
        facts["input_columns"] = {column.name: list(column.categories) or column.kind for column in model.inputs}
    return facts


def _describe(task: Task) -> dict[str, Any]:
    facts = {"task": task.spec.task, "classes": list(task.classes), **task.spec.decisions}
    if isinstance(task, Ordinal):
        facts["cut_points"] = task.cut_points
    if task.favoured:
        facts |= {"positive": task.classes[task.favoured[0]], "positive_threshold": task.favoured[1]}
    return facts


def _reading(preprocess: Preprocess) -> dict[str, Any]:
    """How the files of instruments become the 8-bit pixels that the model takes."""
    facts: dict[str, Any] = {"bands": list(preprocess.bands)} if preprocess.bands else {}
    if preprocess.value_range:
        facts["value_range"] = list(preprocess.value_range)
        facts["value_rule"] = "in images of over 8 bits, scale value_range linearly to 0..255, clip and round"
    return facts


def write_onnx(model: Deployed, path: Path) -> None:
    """The weights of a model that one file cannot hold go into a second one beside it."""
    import onnx
    import onnxruntime  # noqa: F401  (a missing extra is best found before the slow part)
    from onnxscript import ir

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    batch = {0: torch.export.Dim("N")}
    # A grey model takes one channel or three.
    sides = {} if model.preprocess.takes_points else {2: "H", 3: "W"} | ({1: "C"} if model.channels == 1 else {})
    images = batch | sides
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            model.sample_input(2, _TRACED_SIZE, in_colour=True),  # a batch of 1 would be fixed as a constant
            input_names=["images", *(f"column {at}" for at in range(len(model.inputs)))],
            output_names=model.output_names,
            dynamic_shapes=(images, (batch,) * len(model.inputs)) if model.inputs else (images,),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for name, value in metadata(model).items():
        program.model.metadata_props[name] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    for node in program.model.graph.all_nodes():  # those within a branch or a loop too
        node.metadata_props.clear()  # stack traces, with this machine's paths
    size = sum(value.const_value.nbytes for value in program.model.graph.initializers.values() if value.const_value)
    ir.save(program.model, path, external_data=f"{path.name}.data" if size > MOST_ONNX_BYTES else None)
    if model.inputs:
        onnx.save(_with_named_columns(onnx.load(path, load_external_data=False), model.inputs), path)


def load_onnx(model: Deployed, path: Path) -> Runner:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])

    def run(images: Tensor, *columns: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(torch.from_numpy, session.run(None, onnx_feed(images, model.inputs, columns))))

    return run


def onnx_feed(images: Tensor, columns: Sequence[InputColumn], values: Sequence[Tensor]) -> dict[str, np.ndarray]:
    given = {column.name: as_onnx_input(column, own.numpy()) for column, own in zip(columns, values, strict=True)}
    return {"images": images.numpy(), **given}


def _with_named_columns(proto: Any, columns: Sequence[InputColumn]) -> Any:
    """Each input gets its column's name, and categories are given as text, which torch cannot express."""
    from onnx import TensorProto, helper

    taken = {name for node in proto.graph.node for name in node.output} | {"images"}
    for column, given in zip(columns, proto.graph.input[1:], strict=True):
        if column.name in taken:
            raise UserError(
                f"An ONNX file cannot have an input named {column.name}. Rename that column, and train again."
            )
        node = helper.make_node("Identity", [column.name], [given.name])
        if column.categories:
            places = _spellings(column)
            table: dict[str, Any] = {"keys_strings": list(places), "values_int64s": list(places.values())}
            node = helper.make_node(
                "LabelEncoder", [column.name], [given.name], domain="ai.onnx.ml", default_int64=UNKNOWN, **table
            )
            given.type.tensor_type.elem_type = TensorProto.STRING
        proto.graph.node.insert(0, node)
        given.name = column.name
    if any(column.categories for column in columns):
        proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    return proto


def _spellings(column: InputColumn) -> dict[str, int]:
    """The usual ways to type each category, with the place that `predict` gives them. ONNX compares text exactly."""
    names = [*column.categories, *TRUTHS, *TRUTHS.values()]
    names += [other for name in names for other in (f"{name}.0", name.removesuffix(".0"), normalize("NFD", name))]
    names += [case(name) for name in names for case in (str.lower, str.upper, str.title, str.capitalize)]
    names += [spaced for name in names for spaced in (f" {name}", f"{name} ")]
    places = zip(names, encode_column(column, names), strict=True)
    return {name: int(place) for name, place in places if place != UNKNOWN}


def write_torchscript(model: Deployed, path: Path) -> None:
    facts, file = metadata(model), io.BytesIO()
    extras = {
        "metadata.json": json.dumps(facts, ensure_ascii=False),
        # The same, for C++ without a JSON parser.
        "classes.txt": "\n".join(facts["classes"]),
        "input.txt": " ".join(map(str, [*model.preprocess.input_shape, facts["resize"], facts["task"]])),
    }
    with warnings.catch_warnings(action="ignore"):
        torch.jit.save(torch.jit.trace(model, model.sample_input(2, _TRACED_SIZE)), file, extras)
    path.write_bytes(_without_stack_traces(file))


def load_torchscript(model: Deployed, path: Path) -> Runner:
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.load(path)


def _without_stack_traces(torchscript: io.BytesIO) -> bytes:
    """They hold this machine's paths. The file is a zip archive, and torch loads it without them."""
    cleaned = io.BytesIO()
    with zipfile.ZipFile(torchscript) as source, zipfile.ZipFile(cleaned, "w") as target:
        for record in source.infolist():
            if not record.filename.endswith(".debug_pkl"):
                target.writestr(zipfile.ZipInfo(record.filename), source.read(record), record.compress_type)
    return cleaned.getvalue()


def predictions_in(outputs: Tensor | tuple[Tensor, ...]) -> Tensor:
    """Those of all the targets, side by side."""
    each = outputs if isinstance(outputs, tuple) else (outputs,)
    return torch.cat([output for output in each if output.is_floating_point()], dim=1)


@torch.no_grad()
def largest_difference(model: Deployed, exported: Runner) -> float:
    """At two batch sizes and picture sizes, none of which was traced. In regression, in deviations of the targets."""
    batches = [model.sample_input(1, (301, 97)), model.sample_input(5)]
    differences = torch.cat([predictions_in(exported(*given)) - predictions_in(model(*given)) for given in batches])
    return (differences.abs() / model.tasks.units).max().item()
