"""At the end of a run: does `predict`, from the files and the checkpoint alone, give what was scored?"""

from ..data.datamodule import ImageDataModule
from ..data.preparing.input_columns import cells_of
from ..errors import UserError
from ..evaluation.scored import Scored
from ..evaluation.top_classes import TopClasses
from ..inference.predictor import Predictor
from ..models.checkpoint import read_checkpoint, write_checkpoint
from ..runs.folder import RunFolder

_FILES = 8
_TOLERANCE = 0.005  # in probability, on average


def require_same_predictions(run: RunFolder, data: ImageDataModule, splits: list[Scored]) -> None:
    """What is wrong is also put in the checkpoints, which then refuse to predict."""
    if not run.model.exists():
        return
    described = read_checkpoint(run.model)["classifier"]
    if described.get("mismatch"):  # a resumed run is judged anew
        _mark(run, "")
    if not splits or described.get("own_forward") or data.prepared.preprocess.takes_points:
        return
    predictor = Predictor(run.model, "cpu")
    difference = max(_difference(predictor, data, _sample_of(split, _FILES // len(splits))) for split in splits)
    if difference > _TOLERANCE:
        mismatch = (
            f"From the files, it predicts answers that differ by {difference:.2f} from those that were scored. A step, a "
            "hook or `source` probably changes the pixels or the logits, and a checkpoint holds only the network. Move "
            "that change into a network in models/nets. If you will prepare each image in the same way yourself, resume "
            "the run with check_predict=false."
        )
        _mark(run, mismatch)
        raise UserError(
            f"The weights are saved, but no score is, and predict, export and serve will refuse them. {mismatch}"
        )


def _sample_of(scored: Scored, count: int) -> Scored:
    """With the image whose label is least likely, where a leak of the labels shows most."""
    rows = list(range(0, len(scored.ids), -(-len(scored.ids) // count)))
    for own in (own for own in scored.by_target().values() if own.ids):
        rows.append(scored.ids.index(own.ids[int(own.task.surprise(own.predictions, own.targets).argmax())]))
    return scored.select(rows)


def _difference(predictor: Predictor, data: ImageDataModule, scored: Scored) -> float:
    """The mean, over the images, of the largest difference in any class; in regression, in deviations."""
    by_id = {sample.id: sample for sample in data.prepared.samples if sample.id in scored.ids}
    samples = [by_id[image_id] for image_id in scored.ids]
    cells = cells_of(samples, data.prepared.inventory.listing.input_columns)
    predicted, errors = predictor.predict_all([sample.source or data.source(sample) for sample in samples], cells=cells)
    expected = scored.predictions
    if isinstance(expected, TopClasses):
        predicted, expected = TopClasses.of(predicted).dense(), expected.dense()
    is_read = [not error for error in errors]  # of a format that only the source reads, `predict` says so itself
    differences = (predicted - expected)[is_read].abs().div(scored.tasks.units).amax(dim=1)
    return differences.mean().nan_to_num().item()


def _mark(run: RunFolder, mismatch: str) -> None:
    for file in (file for file in (run.best, run.last) if file.exists()):
        content = read_checkpoint(file)
        content["classifier"]["mismatch"] = mismatch
        write_checkpoint(file, content)
