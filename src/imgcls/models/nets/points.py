"""Networks for points (x, y), which arrive as pictures of one pixel and two channels."""

import torch
from torch import Tensor, nn

from ...errors import UserError


class PolarNet(nn.Module):
    """One hidden layer, over the radius and the angle."""

    def __init__(self, input_shape: tuple[int, int, int], outputs: int, hidden: int) -> None:
        super().__init__()
        _require_points(input_shape)
        self.first = _first_layer(hidden)
        self.output = nn.Linear(hidden, outputs)

    def forward(self, points: Tensor) -> Tensor:
        x, y = points.flatten(1).unbind(dim=1)
        return self.output(self.first(torch.stack([(x * x + y * y).sqrt(), torch.atan2(y, x)], dim=1)))


class ShortNet(nn.Module):
    """Two hidden layers, with every shortcut."""

    def __init__(self, input_shape: tuple[int, int, int], outputs: int, hidden: int) -> None:
        super().__init__()
        _require_points(input_shape)
        self.first = _first_layer(hidden)
        self.second = nn.Sequential(nn.Linear(2 + hidden, hidden), nn.Tanh())
        self.output = nn.Linear(2 + 2 * hidden, outputs)

    def forward(self, points: Tensor) -> Tensor:
        seen = points.flatten(1)
        for layer in (self.first, self.second):
            seen = torch.cat([seen, layer(seen)], dim=1)
        return self.output(seen)


def _first_layer(hidden: int) -> nn.Module:
    """Sharp edges all over the plane: torch's gentle ones near the origin never resolve the outer turns."""
    linear = nn.Linear(2, hidden)
    nn.init.normal_(linear.weight, std=2)
    nn.init.normal_(linear.bias, std=6)
    return nn.Sequential(linear, nn.Tanh())


def _require_points(input_shape: tuple[int, int, int]) -> None:
    if tuple(input_shape) != (2, 1, 1):
        raise UserError("This network takes points, not pictures. Use it with data=spirals, or choose another model.")
