"""Small networks whose layers are listed in their YAML."""

from typing import TypeVar

import torch
from torch import nn

from ...errors import UserError

T = TypeVar("T")
_MAX_LINEAR_WEIGHTS = 250_000_000  # a gigabyte, and four with gradients and Adam's state
_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": nn.GELU, "silu": nn.SiLU, "sigmoid": nn.Sigmoid}


class Mlp(nn.Sequential):
    """Flatten, a linear layer for each of `hidden`, and the output. `dropout` may be a list, one a layer."""

    def __init__(
        self,
        input_shape: tuple[int, int, int],
        outputs: int,
        hidden: list[int],
        activation: str = "relu",
        batch_norm: bool = False,
        dropout: float | list[float] = 0.0,
    ) -> None:
        super().__init__(nn.Flatten())
        features = input_shape[0] * input_shape[1] * input_shape[2]
        if features * [*hidden, outputs][0] > _MAX_LINEAR_WEIGHTS:
            raise UserError(
                f"At this image size a linear layer would take {features:,} inputs and need gigabytes. "
                "Use a small size, such as data.image_size=32, or model=resnet18."
            )
        for width, rate in zip(hidden, _per_layer(dropout, len(hidden), 0.0, "dropout"), strict=True):
            self.append(nn.Linear(features, width))
            self.extend([nn.BatchNorm1d(width)] * batch_norm + [_activation(activation)])
            self.extend([nn.Dropout(rate)] * (rate > 0))
            features = width
        self.append(nn.Linear(features, outputs))


class ConvNet(nn.Module):
    """A convolution for each of `widths`, then an Mlp. `pool` may be a list, one a layer."""

    def __init__(
        self,
        input_shape: tuple[int, int, int],
        outputs: int,
        widths: list[int],
        hidden: list[int],
        kernel: int = 3,
        padding: int = 0,
        pool: bool | list[bool] = False,
        global_pool: bool = False,
        activation: str = "relu",
        batch_norm: bool = False,
        dropout: float | list[float] = 0.0,
    ) -> None:
        super().__init__()
        channels, height, width = input_shape
        pools = _per_layer(pool, len(widths), False, "pool")
        smallest = 1
        for pooled in reversed(pools):
            smallest = max(1, smallest * (2 if pooled else 1) + kernel - 1 - 2 * padding)
        if min(height, width) < smallest:
            raise UserError(f"{height}×{width} is too small for these layers. Set data.image_size={smallest} or more.")

        self.features = nn.Sequential()
        for filters, pooled in zip(widths, pools, strict=True):
            self.features.append(nn.Conv2d(channels, filters, kernel, padding=padding, bias=not batch_norm))
            # Pooling before a rising activation gives the same result for a quarter of the work.
            self.features.extend([nn.MaxPool2d(2)] * pooled + [nn.BatchNorm2d(filters)] * batch_norm)
            self.features.append(_activation(activation))
            channels = filters
            height, width = ((side - kernel + 1 + 2 * padding) // (2 if pooled else 1) for side in (height, width))
        if global_pool:
            self.features.append(nn.AdaptiveAvgPool2d(1))
            height = width = 1
        self.classifier = Mlp((channels, height, width), outputs, hidden, activation, batch_norm, dropout)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.features(images))


def _activation(name: str) -> nn.Module:
    if name not in _ACTIVATIONS:
        raise UserError(f"model.activation={name} is not known. Choose {', '.join(_ACTIVATIONS)}.")
    return _ACTIVATIONS[name]()


def _per_layer(setting: T | list[T], layers: int, rest: T, key: str) -> list[T]:
    """A list that is short, because the user has added layers, is filled with `rest`."""
    if not isinstance(setting, list):
        return [setting] * layers
    if any(setting[layers:]):
        raise UserError(f"model.{key}={setting} has more entries than the {layers} layers. Shorten it.")
    return (setting + [rest] * layers)[:layers]
