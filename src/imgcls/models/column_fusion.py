"""`data.input_columns`: how a row's numbers and categories join the image's features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..spec import InputColumn
from ..tasks.input_columns import UNKNOWN

_GATES, _HIDDEN = 4, 32
_MOST_DEVIATIONS = 6  # a mistyped number must not swamp the image


class ColumnFusion(nn.Module):
    """Adds to the head's logits a term of the columns alone, and one of the columns times the features.

    The product lets a column change what the image means. Both terms start at zero, as if there were no columns.
    """

    def __init__(self, columns: Sequence[InputColumn], features: int, outputs: int) -> None:
        super().__init__()
        self.columns = columns
        width = sum(len(column.categories) or 2 for column in columns)
        self.gates, self.hidden = nn.Linear(width, _GATES, bias=False), nn.Linear(width, _HIDDEN)
        for layer in (self.gates, self.hidden):
            nn.init.normal_(layer.weight, std=len(columns) ** -0.5)
        self.output = nn.Linear(_GATES * features + _HIDDEN, outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, features: Tensor, inputs: Tensor | None) -> Tensor:
        return self.output(self.expand(features, inputs))

    def expand(self, features: Tensor, inputs: Tensor | None) -> Tensor:
        """What the output layer is given. Without `inputs` every cell counts as empty."""
        if inputs is None:
            empty = [UNKNOWN if column.categories else torch.nan for column in self.columns]
            inputs = torch.tensor([empty], dtype=torch.float32, device=features.device).expand(len(features), -1)
        encoded = torch.cat(
            [self._encode(column, inputs[:, at, None]) for at, column in enumerate(self.columns)], dim=1
        )
        products = self.gates(encoded).tanh()[:, :, None] * features[:, None, :] / _GATES
        return torch.cat([products.flatten(1).float(), self.hidden(encoded).tanh().float()], dim=1)

    @staticmethod
    def _encode(column: InputColumn, values: Tensor) -> Tensor:
        """A category is one-hot, and all zero if it is unknown. A number is standardised, beside a flag for empty."""
        if column.categories:
            return (values == torch.arange(len(column.categories), device=values.device)).float()
        is_empty = values.isnan()
        standardised = ((values - column.mean) / column.std).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return torch.cat([standardised.masked_fill(is_empty, 0), is_empty.float()], dim=1)
