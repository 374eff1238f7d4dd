"""A table whose columns need every kind of task, and the three ways to ask a model, which must agree."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import cli, picture, rows, save, write
from PIL import Image

import imgcls
from imgcls.images.reader import read_for
from imgcls.images.resizing import prepare_image

GRADES = ["none", "mild", "severe"]


def write_pets(folder=".", count=120):
    """`kind` is the colour, and `grade`, `step` and `size` the brightness. `either` needs the colour and `site`."""
    random, lines = np.random.default_rng(0), ["id,kind,grade,step,size,tags,either,site,dose,noise"]
    for number in range(count):
        kind, grade, site = (int(random.integers(choices)) for choices in (2, 3, 2))
        pixels = np.asarray(picture([7, number], kind)) * (0.35 + 0.3 * grade)
        save(Image.fromarray(pixels.astype(np.uint8)), Path(folder, f"pets/{number}.png"))
        cells = [["cat", "dog"][kind], GRADES[grade], [0.5, 1, 10][grade], 10.5 + 5 * grade + random.normal(0, 0.1)]
        cells += [["red", "green"][kind] + " bright" * (grade == 2), ["no", "yes"][kind ^ site], ["east", "west"][site]]
        cells += [f"{1000 + 50 * site + random.normal(0, 5):.1f}", f"{random.normal():.3f}"]
        lines.append(",".join(map(str, [number, *cells])))
    write(Path(folder, "pets.csv"), "\n".join(lines))
    keys = ["data=csv", f"data.table={Path(folder, 'pets.csv')}", f"data.images={Path(folder, 'pets')}"]
    return [*keys, "data.group_shots=false"]  # the pets of one kind and grade are as alike as shots of one


def rewrite(path, change):
    """`change` is given each row's number and cells, and returns the cells to replace."""
    table = [row | change(number, row) for number, row in enumerate(rows(path))]
    write(path, "\n".join([",".join(table[0]), *(",".join(row.values()) for row in table)]))


def assert_one_answer(run, files, cells=None, **recall):
    """`predict`, the server, the script and its ONNX file. `cells` has a list for each input column. Returns the table of `predict`."""
    onnxruntime, testclient = pytest.importorskip("onnxruntime"), pytest.importorskip("fastapi.testclient")
    from imgcls.analysis.serving.answers import ServedModel
    from imgcls.analysis.serving.server import make_endpoint

    cells, keys = cells or {}, [f"checkpoint={run}", *(f"{key}={value}" for key, value in recall.items())]
    lines = [["id", *cells], *zip((str(Path(file).absolute()) for file in files), *cells.values(), strict=True)]
    write("asked.csv", "\n".join(map(",".join, lines)))
    cli(
        "predict",
        *keys,
        "input=asked.csv",
        f"images={Path(files[0]).absolute().parents[1]}",
        "probabilities=true",
        "output=answers.csv",
    )
    model = imgcls.load(run, **recall)
    # format=python runs its script, and compares that with predict. The script reads no TIFF of many bands.
    has_bands = model.members[0].classifier.preprocess.channels > 3
    cli("export", *keys, "output=shipped/model.onnx" if has_bands else "format=python")

    session = onnxruntime.InferenceSession("shipped/model.onnx")
    preprocess, facts = model.members[0].classifier.preprocess, session.get_modelmeta().custom_metadata_map
    pixels = np.stack([prepare_image(read_for(file, preprocess).pixels, preprocess) for file in files])
    feed = {"images": pixels.transpose(0, 3, 1, 2)}
    for name, kind in json.loads(facts.get("input_columns", "{}")).items():
        feed[name] = np.array([cell or "nan" for cell in cells[name]], np.float32 if kind == "number" else object)
    exported = dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))
    client = testclient.TestClient(make_endpoint(ServedModel(model), Path.cwd(), 10**7))

    for at, (file, row) in enumerate(zip(files, rows("answers.csv"), strict=True)):
        fields = {name: column[at] for name, column in cells.items()}
        served = client.post("/predict", files={"image": Path(file).read_bytes()}, data=fields).json()
        for target, task in model.tasks.items():
            prefix, answer = target and f"{target}_", served["targets"][target] if target else served
            if not task.classes:
                assert [answer["label"], exported[f"{prefix}value"][at, 0]] == pytest.approx(
                    [float(row[target or "label"])] * 2, abs=1e-3
                )
                continue
            written = pytest.approx([float(row[f"{prefix}p_{name}"]) for name in task.classes], abs=1e-4)
            probabilities = exported[f"{prefix}probabilities"][at]
            assert list(answer["probabilities"].values()) == written
            assert probabilities.tolist() == written
            assert answer["label"] == row[target or "label"]
            usual = probabilities > 0.5 if task.several_labels else probabilities.argmax()
            label = exported[f"{prefix}label"][at] if f"{prefix}label" in exported else usual
            assert task.decode(torch.tensor(np.array([label])).long()) == [answer["label"]]
    return rows("answers.csv")
