"""A checkpoint as one file that needs no Python: uint8 pixels in, calibrated predictions out."""

import io
import json
import logging
import warnings
import zipfile
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..models.classifier import Classifier
from ..spec import Preprocess

Runner = Callable[[Tensor], Tensor]
_RESIZE_RULES = {
    "stretch": "resize the whole image to the size",
    "pad": "resize the image to fit inside the size, and centre it on black",
    "crop": "cut the largest centred part that has the size's proportions, and resize it",
}


class Deployed(nn.Module):
    """What an exported file computes: from pixels to calibrated predictions."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier.activate(self.classifier(images))


def metadata(classifier: Classifier) -> dict[str, Any]:
    preprocess = classifier.preprocess
    return {
        "task": classifier.task.spec.task,
        "classes": list(classifier.task.classes),
        "image_size": list(preprocess.size),
        "channels": preprocess.channels,
        "resize": preprocess.resize,
        "resize_rule": f"{_RESIZE_RULES[preprocess.resize]}; shrink by area averaging, then enlarge bilinearly",
        "thresholds": classifier.thresholds,
        **_reading(preprocess),
        **classifier.task.spec.decisions,
    }


def _reading(preprocess: Preprocess) -> dict[str, Any]:
    """How the files of instruments become the 8-bit pixels that the model takes."""
    facts: dict[str, Any] = {"bands": list(preprocess.bands)} if preprocess.bands else {}
    if preprocess.value_range:
        facts["value_range"] = list(preprocess.value_range)
        facts["value_rule"] = "in images of over 8 bits, scale value_range linearly to 0..255, clip and round"
    return facts


def sample_input(classifier: Classifier, count: int) -> Tensor:
    """Smooth random pictures: on plain noise most networks give one answer, which would hide a fault."""
    preprocess, generator = classifier.preprocess, torch.Generator().manual_seed(count)
    coarse = torch.rand(count, preprocess.channels, 6, 6, generator=generator)
    pictures = nn.functional.interpolate(coarse, preprocess.size, mode="bilinear")
    return 12 * pictures - 6 if preprocess.takes_points else (255 * pictures).to(torch.uint8)


def to_onnx(classifier: Classifier) -> tuple[bytes, Runner]:
    """The file's content, and that content loaded back."""
    import onnxruntime
    import onnxscript  # noqa: F401  (torch needs it; a missing extra is best found before the slow part)

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Deployed(classifier).eval(),
            (sample_input(classifier, 2),),  # a batch of 1 would be fixed as a constant
            input_names=["images"],
            output_names=["probabilities" if classifier.task.classes else "value"],
            dynamic_shapes=({0: torch.export.Dim("N")},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for name, value in metadata(classifier).items():
        program.model.metadata_props[name] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    for node in program.model.graph.all_nodes():  # those within a branch or a loop too
        node.metadata_props.clear()  # stack traces, with this machine's paths
    content = program.model_proto.SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, lambda images: torch.from_numpy(session.run(None, {"images": images.numpy()})[0])


def to_torchscript(classifier: Classifier) -> tuple[bytes, Runner]:
    facts, file = metadata(classifier), io.BytesIO()
    extras = {
        "metadata.json": json.dumps(facts, ensure_ascii=False),
        # The same, for C++ without a JSON parser.
        "classes.txt": "\n".join(facts["classes"]),
        "input.txt": " ".join(map(str, [*classifier.preprocess.input_shape, facts["resize"], facts["task"]])),
    }
    with warnings.catch_warnings(action="ignore"):
        torch.jit.save(torch.jit.trace(Deployed(classifier).eval(), sample_input(classifier, 2)), file, extras)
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
def largest_difference(classifier: Classifier, exported: Runner) -> float:
    """At two batch sizes, neither the one that was traced. In regression, in deviations of the targets."""
    batches = [sample_input(classifier, count) for count in (1, 5)]
    differences = torch.cat([(exported(images) - Deployed(classifier)(images)).abs() for images in batches])
    return differences.max().item() / classifier.task.spec.target_std
