"""Predicts with an exported model, without torch: python predict_onnx.py model.onnx IMAGE..."""

import json
import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports to Microsoft; it must precede the import

import cv2
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
about = session.get_modelmeta().custom_metadata_map
classes, (height, width) = json.loads(about["classes"]), json.loads(about["image_size"])
assert about["resize"] == "stretch", f"Adapt this script: {about['resize_rule']}"
assert "targets" not in about and "input_columns" not in about, "Adapt this script to the model's columns"

for path in sys.argv[2:]:
    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
    image = cv2.resize(image, (min(width, image.shape[1]), min(height, image.shape[0])), interpolation=cv2.INTER_AREA)
    image = cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    if about["channels"] == "1":
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    output, *label = (batch[0] for batch in session.run(None, {"images": image.transpose(2, 0, 1)[None]}))
    if about["task"] == "multilabel":
        print(path, " ".join(classes[at] for at in np.flatnonzero(label[0] if label else output > 0.5)), sep="\t")
    else:
        print(path, classes[label[0] if label else output.argmax()] if classes else output[0], sep="\t")
