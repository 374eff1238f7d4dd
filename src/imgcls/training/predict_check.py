"""At the end of a run: does `predict`, from the files and the checkpoint alone, give what was scored?"""

from ..data.datamodule import ImageDataModule
from ..data.preparing.input_columns import cells_of
from ..evaluation.scored import Scored
from ..evaluation.top_classes import TopClasses
from ..inference.predictor import Predictor
from ..models.checkpoint import read_checkpoint, write_checkpoint
from ..runs.folder import RunFolder

_FILES = 8
# In probability, on average. After training in 16 bits, a cache of frozen layers is still in those.
_FULL_PRECISION_TOLERANCE, _MIXED_TOLERANCE = 0.005, 0.08


def check_predictions(run: RunFolder, data: ImageDataModule, scored: dict[str, Scored], precision: str) -> str:
    """Returns what is wrong, if anything. That is also put in the checkpoints, which then refuse to predict."""
    files = [file for file in (run.best, run.last) if file.exists()]
    if not files:
        return ""
    described = read_checkpoint(files[0])["classifier"]
    if described.get("mismatch"):  # a resumed run is judged anew
        _mark(run, "")
    if not scored or described.get("own_forward") or data.preprocess.takes_points:
        return ""

    predictor, tolerance = Predictor(files[0], "cpu"), _MIXED_TOLERANCE
    if precision == "32-true":
        tolerance = _FULL_PRECISION_TOLERANCE
    difference = max(_difference(predictor, data, split, _FILES // len(scored)) for split in scored.values())
    if difference <= tolerance:
        return ""
    mismatch = (
        f"From the files, it predicts answers that differ by {difference:.2f} from those that were scored. A subclass "
        "probably changes the pixels or the logits, in a step, a hook or `source`, and a checkpoint holds only the "
        "network. Move that change into a network in models/nets. If you will prepare each image in the same way "
        "yourself, resume the run with check_predict=false."
    )
    _mark(run, mismatch)
    return mismatch


def _difference(predictor: Predictor, data: ImageDataModule, scored: Scored, count: int) -> float:
    """The mean, over a few images, of the largest difference in any class; in regression, in deviations."""
    some = scored.select(range(0, len(scored.ids), -(-len(scored.ids) // count)))
    samples = {sample.id: sample for sample in data.samples if sample.id in some.ids}
    sources = [samples[image_id].path or data.source(samples[image_id]) for image_id in some.ids]
    cells = cells_of([samples[image_id] for image_id in some.ids], data.listing.input_columns)
    predicted, errors = predictor.predict_all(sources, cells=cells)
    expected = some.predictions
    if isinstance(expected, TopClasses):
        predicted, expected = TopClasses.of(predicted).dense(), expected.dense()
    is_read = [not error for error in errors]  # of a format that only the source reads, `predict` says so itself
    differences = (predicted - expected)[is_read].abs().div(scored.task.units).amax(dim=1)
    return differences.mean().nan_to_num().item()


def _mark(run: RunFolder, mismatch: str) -> None:
    for file in (file for file in (run.best, run.last) if file.exists()):
        content = read_checkpoint(file)
        content["classifier"]["mismatch"] = mismatch
        write_checkpoint(file, content)
