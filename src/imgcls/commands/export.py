"""`imgcls export`."""

from pathlib import Path

from omegaconf import DictConfig

from ..config.nodes import plain
from ..config.values import require_choice
from ..errors import UserError
from ..inference.deployed import Deployed
from ..inference.export import FORMATS, largest_difference
from ..inference.predictor import Predictor
from ..runs.outputs import protected_output
from ..system.console import log
from ..system.files import absolute_path, write_atomically

_SUFFIXES = {"onnx": ".onnx", "torchscript": ".pt"}


def run(cfg: DictConfig) -> Path:
    by_suffix = "torchscript" if str(cfg.output).lower().endswith(_SUFFIXES["torchscript"]) else "onnx"
    kind = require_choice(cfg, "format", [None, *FORMATS]) or by_suffix
    output = absolute_path(cfg.output or f"model{_SUFFIXES[kind]}")
    if output.suffix.lower() != _SUFFIXES[kind]:
        raise UserError(f"output={cfg.output} must end in {_SUFFIXES[kind]} for format={kind}. Change one of the two.")
    if not isinstance(cfg.tolerance, int | float):
        raise UserError(f"tolerance={cfg.tolerance} must be a number, such as 1e-4.")
    if require_choice(cfg, "quantize", [None, "int8"]) and kind != "onnx":
        raise UserError("quantize=int8 uses ONNX Runtime's tools. Set format=onnx, and an output that ends in .onnx.")
    predictor = Predictor(
        plain(cfg.checkpoint), "cpu", weights=plain(cfg.weights), min_recall=cfg.min_recall, positive=cfg.positive
    )
    members = [member for member in predictor.members if member.weight]
    checkpoint, classifier = members[0].path, members[0].classifier
    if cfg.quantize and (len(members) > 1 or cfg.min_recall):
        raise UserError("quantize=int8 takes one model, and no min_recall.")
    model = Deployed(members, predictor.tasks).requires_grad_(False).eval()
    content, exported = FORMATS[kind](model)
    difference = largest_difference(model, exported)
    if not difference <= cfg.tolerance:
        raise UserError(
            f"The export differs from the checkpoint by {difference:.1e}, over tolerance={cfg.tolerance}, so it was "
            "not written. Does the network draw random numbers, or branch on its input? Try the other format=."
        )
    log.info(f"Largest difference from the checkpoint, at two batch sizes: {difference:.1e}")
    if cfg.quantize:
        from .steps.export_int8 import quantized

        content = quantized(cfg, content, classifier, checkpoint)
    with protected_output(output, checkpoint) as path, write_atomically(path, binary=True) as file:
        file.write(content)
    log.info(f"Wrote {output} ({len(content) / 1e6:,.2f} MB)")
    return output
