"""`export quantize=int8`: ONNX Runtime's quantisation of an exported model, and what it changes."""

import logging
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization
from torch import Tensor

Feed = dict[str, np.ndarray]  # a batch, by the names of the file's inputs


class _Calibration(quantization.CalibrationDataReader):
    """Feeds ONNX Runtime the images from which it takes the range of each layer's output."""

    def __init__(self, batches: Iterable[Feed]) -> None:
        self.batches: Iterator[Feed] = iter(batches)

    def get_next(self) -> Feed | None:
        return next(self.batches, None)


def to_int8(content: bytes, training_batches: Iterable[Feed]) -> bytes:
    """Convolutional networks get fixed ranges from the images. In others each batch sets its own, which suits outliers."""
    model = onnx.load_from_string(content)
    del model.graph.value_info[:]  # the quantiser transposes some weights, and would then find these shapes wrong
    is_convolutional = sum(node.op_type == "Conv" for node in model.graph.node) > 1
    weights = {tensor.name for tensor in model.graph.initializer}
    # Such as those that resize the picture, which must stay exact.
    weightless = [node.name for node in model.graph.node if node.op_type == "MatMul" and node.input[1] not in weights]
    logging.disable(logging.WARNING)  # its advice goes to the root logger
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(model, source)
            # reduce_range: on processors without VNNI, sums of full 8-bit products overflow.
            options = {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}
            options["nodes_to_exclude"] = weightless
            if is_convolutional:
                quantization.quantize_static(
                    source,
                    target,
                    _Calibration(training_batches),
                    activation_type=quantization.QuantType.QUInt8,
                    op_types_to_quantize=["Conv", "Gemm", "MatMul", "Relu", "MaxPool"],
                    **options,
                )
            else:
                quantization.quantize_dynamic(source, target, op_types_to_quantize=["MatMul"], **options)
            return target.read_bytes()
    finally:
        logging.disable(logging.NOTSET)


def run_timed(content: bytes, batches: Iterable[Feed]) -> tuple[Tensor, float]:
    """The model's predictions, and the images that it takes in a second."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    parts, seconds = [], 0.0
    for batch in batches:
        started = time.perf_counter()
        outputs = session.run(None, batch)
        seconds += time.perf_counter() - started
        parts.append(np.concatenate([output for output in outputs if output.dtype.kind == "f"], axis=1))
    predictions = torch.from_numpy(np.concatenate(parts))
    return predictions, len(predictions) / seconds
