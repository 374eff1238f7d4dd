"""A checkpoint as one file that needs no Python: uint8 pixels in, calibrated predictions out."""

import io
import json
import logging
import warnings
import zipfile
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import UserError
from ..spec import LONE, InputColumn, Preprocess
from ..tasks.input_columns import UNKNOWN
from ..tasks.kinds import Ordinal, Task
from .deployed import Deployed

Runner = Callable[..., Tensor | tuple[Tensor, ...]]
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
        **_reading(preprocess),
    }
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


def to_onnx(model: Deployed) -> tuple[bytes, Runner]:
    """The file's content, and that content loaded back."""
    import onnxruntime
    import onnxscript  # noqa: F401  (torch needs it; a missing extra is best found before the slow part)

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    batch = {0: torch.export.Dim("N")}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            model.sample_input(2),  # a batch of 1 would be fixed as a constant
            input_names=["images", *(f"column {at}" for at in range(len(model.inputs)))],
            output_names=model.output_names,
            dynamic_shapes=(batch, (batch,) * len(model.inputs)) if model.inputs else (batch,),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for name, value in metadata(model).items():
        program.model.metadata_props[name] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    for node in program.model.graph.all_nodes():  # those within a branch or a loop too
        node.metadata_props.clear()  # stack traces, with this machine's paths
    content = _with_named_columns(program.model_proto, model.inputs).SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])

    def run(images: Tensor, *columns: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(torch.from_numpy, session.run(None, onnx_feed(images, model.inputs, columns))))

    return content, run


def onnx_feed(images: Tensor, columns: Sequence[InputColumn], values: Sequence[Tensor]) -> dict[str, np.ndarray]:
    """The file takes each category as its text."""
    feed = {"images": images.numpy()}
    for column, own in zip(columns, values, strict=True):
        feed[column.name] = (
            np.array([*column.categories, ""], object)[own.long().numpy()] if column.categories else own.numpy()
        )
    return feed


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
            table: dict[str, Any] = {"keys_strings": column.categories, "values_int64s": range(len(column.categories))}
            node = helper.make_node(
                "LabelEncoder", [column.name], [given.name], domain="ai.onnx.ml", default_int64=UNKNOWN, **table
            )
            given.type.tensor_type.elem_type = TensorProto.STRING
        proto.graph.node.insert(0, node)
        given.name = column.name
    if any(column.categories for column in columns):
        proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    return proto


def to_torchscript(model: Deployed) -> tuple[bytes, Runner]:
    facts, file = metadata(model), io.BytesIO()
    extras = {
        "metadata.json": json.dumps(facts, ensure_ascii=False),
        # The same, for C++ without a JSON parser.
        "classes.txt": "\n".join(facts["classes"]),
        "input.txt": " ".join(map(str, [*model.preprocess.input_shape, facts["resize"], facts["task"]])),
    }
    with warnings.catch_warnings(action="ignore"):
        torch.jit.save(torch.jit.trace(model, model.sample_input(2)), file, extras)
        content = _without_stack_traces(file)
        return content, torch.jit.load(io.BytesIO(content))


def _without_stack_traces(torchscript: io.BytesIO) -> bytes:
    """They hold this machine's paths. The file is a zip archive, and torch loads it without them."""
    cleaned = io.BytesIO()
    with zipfile.ZipFile(torchscript) as source, zipfile.ZipFile(cleaned, "w") as target:
        for record in source.infolist():
            if not record.filename.endswith(".debug_pkl"):
                target.writestr(zipfile.ZipInfo(record.filename), source.read(record), record.compress_type)
    return cleaned.getvalue()


FORMATS = {"onnx": to_onnx, "torchscript": to_torchscript}


@torch.no_grad()
def largest_difference(model: Deployed, exported: Runner) -> float:
    """At two batch sizes, neither the one that was traced. In regression, in deviations of the targets."""

    def predictions(outputs: Tensor | tuple[Tensor, ...]) -> Tensor:
        each = outputs if isinstance(outputs, tuple) else (outputs,)
        return torch.cat([output for output in each if output.is_floating_point()], dim=1)

    batches = [model.sample_input(count) for count in (1, 5)]
    differences = torch.cat([predictions(exported(*given)) - predictions(model(*given)) for given in batches])
    return (differences.abs() / model.tasks.units).max().item()
