"""`data.input_columns`: how a row's numbers and categories join the image's features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..spec import InputColumn
from ..tasks.input_columns import Inputs

_GATES, _HIDDEN = 4, 32


class ColumnFusion(nn.Module):
    """Adds to the head's logits a term of the columns alone, and one of the columns times the features.

    The product lets a column change what the image means. Both terms start at zero, as if there were no columns.
    """

    def __init__(self, columns: Sequence[InputColumn], features: int, outputs: int) -> None:
        super().__init__()
        self.names = [column.name for column in columns]
        width = sum(len(column.categories) or 2 for column in columns)
        self.gates, self.hidden = nn.Linear(width, _GATES, bias=False), nn.Linear(width, _HIDDEN)
        for layer in (self.gates, self.hidden):
            nn.init.normal_(layer.weight, std=len(columns) ** -0.5)
        self.output = nn.Linear(_GATES * features + _HIDDEN, outputs)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, features: Tensor, inputs: Inputs) -> Tensor:
        return self.output(self.expand(features, inputs))

    def expand(self, features: Tensor, inputs: Inputs) -> Tensor:
        """What the output layer is given."""
        columns = torch.cat([inputs[name] for name in self.names], dim=1)
        products = self.gates(columns).tanh()[:, :, None] * features[:, None, :] / _GATES
        return torch.cat([products.flatten(1).float(), self.hidden(columns).tanh().float()], dim=1)


def keep_features(head: nn.Module, given: tuple[Tensor, ...]) -> None:
    """A hook that leaves the head's input on the head. Unlike a passing one, it survives compilation and DataParallel."""
    head.features = given[0].flatten(1)
