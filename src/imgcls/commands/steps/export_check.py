"""Before `imgcls export` writes anything, files of the run go through the export and through `predict`."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...config.stored.config_file import load_config
from ...config.stored_data import instantiate_stored_data, run_of
from ...containers.paths import read_bytes
from ...data.datamodule import ImageDataModule
from ...data.preparing.input_columns import cells_of
from ...data.samples import Sample
from ...errors import UserError
from ...evaluation.columns import prediction_columns, title_of
from ...images.cutting import Box
from ...images.picture import ImageSource
from ...images.reader import read_for
from ...inference.deployed import Deployed
from ...inference.export import Runner, predictions_in
from ...inference.predictor import Predictor
from ...models.classifier import Classifier
from ...runs.folder import RunFolder
from ...system.console import log
from ...system.file_names import is_image_name
from ...tables.writer import read_written_table, write_table
from ...tasks.input_columns import Cells, encode_columns

_IMAGES = 16
_TOLERANCE = 0.02  # on some processors OpenCV rounds a pixel otherwise than the export does


class _Trial(NamedTuple):
    """Some images and their input columns."""

    names: list[str]
    sources: list[ImageSource]
    cells: Cells


def samples_of_run(run: RunFolder, classifier: Classifier) -> tuple[ImageDataModule, dict[str, Sample]]:
    """Those that are still there, by their ids."""
    data = instantiate_stored_data(load_config(run), run)
    samples = data.make_listing(classifier.needs()).samples
    return data, {sample.id: sample for sample in samples if sample.path or not sample.fault}


def require_answers_of_predict(predictor: Predictor, model: Deployed, export: Runner | Path, tolerance: float) -> None:
    """`export` is the loaded file, or the shipped script."""
    if model.preprocess.takes_points:
        return None
    trial, what = _images_of_run(predictor), "images of the run"
    expected, errors = predictor.predict_all(trial.sources, cells=trial.cells)
    if all(errors):
        trial, what = _made_up_images(predictor, model), "made-up images, as those of the run are not there"
        expected, errors = predictor.predict_all(trial.sources, cells=trial.cells)
    rows = [at for at, error in enumerate(errors) if not error]
    if not rows:  # no file that we could make up has this model's bands
        return log.warning("The export was not compared with predict, as the images of the run are not there.")
    if isinstance(export, Path):
        found = _through_script(export, predictor, trial, rows)
    else:
        found = _through_file(export, model, trial, rows)
    differences = ((found - expected[rows]).abs() / model.tasks.units).amax(dim=1)
    if not differences.max() <= max(tolerance, _TOLERANCE):
        raise UserError(
            f"For {trial.names[rows[int(differences.argmax())]]} the export differs from predict by "
            f"{differences.max():.2g}, so it was not written. If the code in images/ has been changed, make the same "
            "change in inference/resizer.py or inference/shipping/templates/predict.py."
        )
    return log.info(f"Largest difference from predict, on {len(rows)} {what}: {differences.max():.1e}")


def _images_of_run(predictor: Predictor) -> _Trial:
    """Spread over the data, and with each kind of file that it has."""
    for member in sorted(predictor.members, key=lambda member: -len(member.inputs)):
        with suppress(UserError):  # its data has moved
            if run := run_of(member.path):
                data, listed = samples_of_run(run, member.classifier)
                samples = [each for each in listed.values() if not each.fault]
                samples = [each for each in samples if each.box] or samples  # data.extra may have whole images
                kinds = {Path(each.path).suffix.lower(): each for each in samples if is_image_name(each.path)}
                chosen = list(
                    {each.id: each for each in [*samples[:: len(samples) // _IMAGES + 1], *kinds.values()]}.values()
                )
                cells = {
                    **predictor.empty_cells(len(chosen)),
                    **cells_of(chosen, [each.name for each in member.inputs]),
                }
                return _Trial([each.id for each in chosen], [data.source(each) for each in chosen], cells)
    return _Trial([], [], predictor.empty_cells(0))


def _made_up_images(predictor: Predictor, model: Deployed) -> _Trial:
    sizes = [(480, 640), (90, 50)] if not model.preprocess.bands else []
    pictures = [model.sample_input(1, size, in_colour=True)[0][0].permute(1, 2, 0).numpy() for size in sizes]
    return _Trial(["a made-up image"] * len(sizes), list(pictures), predictor.empty_cells(len(sizes)))


def _through_file(exported: Runner, model: Deployed, trial: _Trial, rows: list[int]) -> Tensor:
    """Each picture goes in at its own size."""
    encoded, found = encode_columns(model.inputs, trial.cells), []
    for row in rows:
        pixels = read_for(trial.sources[row], model.preprocess, model.decode_size).pixels
        values = [encoded[row, at, None] for at in range(len(model.inputs))]
        columns = [own.long() if each.categories else own for each, own in zip(model.inputs, values, strict=True)]
        found.append(predictions_in(exported(torch.tensor(pixels).permute(2, 0, 1)[None].contiguous(), *columns)))
    return torch.cat(found).detach()


def _through_script(script: Path, predictor: Predictor, trial: _Trial, rows: list[int]) -> Tensor:
    """In a process of its own, as the user will run it."""
    with tempfile.TemporaryDirectory() as folder:
        files = [_save(trial.sources[row], Path(folder, f"image-{row}")) for row in rows]
        table, answers = Path(folder, "table.csv"), Path(folder, "answers.csv")
        columns = {"checked file": files} | {
            title: [cells[row] for row in rows] for title, cells in trial.cells.items()
        }
        command: list[str | Path] = [sys.executable, "-B", script, table, "--output", answers]
        boxes = [source.corners for row in rows if isinstance(source := trial.sources[row], Box)]
        if boxes:
            columns |= {f"corner {at}": [str(corners[at]) for corners in boxes] for at in range(4)}
            command += ["--box-columns", *list(columns)[-4:]]
        write_table(table, list(columns), zip(*columns.values(), strict=True))
        done = subprocess.run([*command, "--each-image"], capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            for file, row in zip(files, rows, strict=True):
                said = said.replace(f"{folder}/{file}", trial.names[row]).replace(file, trial.names[row])
            raise UserError(
                "The script does not read the run's own images as predict does, so nothing was written. Use format=onnx "
                f"with a reader of your own. The script said:\n{said}"
            )
        written = read_written_table(answers)

    tasks = predictor.tasks
    numbers = [
        title_of(name, column)
        for name, task in tasks.items()
        for column in [f"p_{each}" for each in task.classes] or ["label"]
    ]
    found = torch.tensor([[float(row[title]) for title in numbers] for row in written], dtype=torch.float64)
    # Near a tie the least difference changes a label, so each must be the one that predict gives for these numbers.
    decided = prediction_columns(tasks, found)
    for title in (title_of(name, "label") for name, task in tasks.items() if task.classes):
        if decided[title] != [row[title] for row in written]:
            raise UserError(
                f"The script's {title} differs from that of predict, so nothing was written. Use format=onnx."
            )
    return found


def _save(source: ImageSource, stem: Path) -> str:
    """The script reads only plain files, and this one may lie in an archive or be an array."""
    source = source.path if isinstance(source, Box) else source
    file = stem.with_suffix(Path(source).suffix if isinstance(source, str) and is_image_name(source) else ".png")
    if isinstance(source, str | Path):
        file.write_bytes(read_bytes(source))
    else:
        pixels = np.atleast_3d(np.asarray(source))
        Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file)
    return file.name
