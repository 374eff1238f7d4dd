"""What an exported file computes: from uint8 pictures of any size, and any input columns, to calibrated predictions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..errors import UserError
from ..spec import Size, shared_decode_size
from ..tasks.input_columns import UNKNOWN, as_inputs, encode_columns
from ..tasks.targets import Tasks
from .members import Member, OnePass, inputs_of
from .resizer import Resizer


class Deployed(nn.Module):
    """One model, or the average of several. Each model's own rule brings the images to its size.

    A column of numbers is float32, with NaN for an empty cell. One of categories is their places in `inputs`, as
    int64, with -1 for any other.
    """

    def __init__(self, members: Sequence[Member], tasks: Tasks) -> None:
        super().__init__()
        self.tasks, self.members, self.weights = tasks, members, [member.weight for member in members]
        classifiers = [member.classifier for member in members]
        settings = [each.preprocess for each in classifiers]
        self.preprocess, self.decode_size = max(settings, key=lambda each: each.size), shared_decode_size(settings)
        self.channels = max(each.channels for each in settings)
        self.allows_loss = all(each.allows_loss for each in settings)
        _require_one_reading(members)
        self.inputs = inputs_of(members)
        self.models, self.own_inputs = nn.ModuleList(classifiers), [member.inputs for member in members]
        self.resizers = [Resizer(each.size, each.resize, each.channels) for each in settings]
        # For each model and column of categories: its own place for each of ours, and for an unknown one.
        cells = {column.name: [*column.categories, ""] for column in self.inputs}
        self.places = [{own.name: encode_columns([own], cells)[:, 0] for own in member.inputs} for member in members]

    def forward(self, images: Tensor, *columns: Tensor) -> Tensor | tuple[Tensor, ...]:
        given = dict(zip((column.name for column in self.inputs), columns, strict=True))
        resized = {resizer: resizer(images) for resizer in dict.fromkeys(self.resizers)}  # folds share theirs
        shares, logits_of = [], OnePass(self.members)
        for at, (model, weight) in enumerate(zip(self.models, self.weights, strict=True)):
            places, inputs = self.places[at], self.own_inputs[at]
            own = [places[each.name][given[each.name]] if each.categories else given[each.name] for each in inputs]
            logits = logits_of(
                at, resized[self.resizers[at]], as_inputs(inputs, torch.stack(own, dim=1)) if own else {}
            )
            predictions = model.activate(logits)  # type: ignore[operator]
            shares.append(predictions if weight == 1 else weight * predictions)
        outputs = list(self._outputs(sum(shares[1:], shares[0])).values())
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    @property
    def output_names(self) -> list[str]:
        return list(self._outputs(torch.zeros(1, self.tasks.width)))

    def _outputs(self, predictions: Tensor) -> dict[str, Tensor]:
        """`label` is there only where the answer is not simply the likeliest class."""
        outputs = {}
        for name, own in self.tasks.split_predictions(predictions).items():
            task, prefix = self.tasks[name], name and f"{name}_"
            outputs[prefix + ("probabilities" if task.classes else "value")] = own
            if not task.decides_plainly:
                outputs[prefix + "label"] = task.decide(task.rounded(own))
        return outputs

    def sample_input(self, count: int, size: Size | None = None, in_colour: bool = False) -> tuple[Tensor, ...]:
        """Smooth random pictures: on plain noise most networks give one answer, which would hide a fault."""
        preprocess, generator = self.preprocess, torch.Generator().manual_seed(count)
        coarse = torch.rand(count, 3 if in_colour and self.channels == 1 else self.channels, 6, 6, generator=generator)
        size = size if size and not preprocess.takes_points else preprocess.size
        pictures = nn.functional.interpolate(coarse, size, mode="bilinear")
        columns = [
            torch.randint(UNKNOWN, len(column.categories), (count,), generator=generator)
            if column.categories
            else torch.randn(count, generator=generator).masked_fill(torch.arange(count) == 1, torch.nan)
            for column in self.inputs
        ]
        return 12 * pictures - 6 if preprocess.takes_points else (255 * pictures).to(torch.uint8), *columns


def _require_one_reading(members: Sequence[Member]) -> None:
    settings = [member.classifier.preprocess for member in members]
    readings = {(each.value_range, each.bands, each.reduces_jpegs) for each in settings}
    kinds = {(column.name, column.kind) for member in members for column in member.inputs}
    if len(readings) > 1 or len(kinds) > len(dict(kinds)):
        raise UserError(
            "These models decode their images, or read their columns, in different ways. Export them one at a time."
        )
