"""How pictures become the network's input: by the user's keys, or else as its weights expect."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import UserError, some
from ..spec import DataSpec, Preprocess
from .augment import Augmentation
from .inventory import Inventory

MAX_IMAGE_SIDE = 4096


def choose_input(keys: Mapping[str, Any], expected: Preprocess, has_weights: bool) -> dict[str, Any]:
    """`image_size`, `channels`, `resize` and `normalize` of the keys, with each `auto` resolved."""
    defaults = {
        "image_size": expected.size,
        "channels": expected.channels,
        "resize": expected.resize,
        "normalize": "weights" if has_weights else "data",
    }
    chosen = {name: default if keys[name] == "auto" else keys[name] for name, default in defaults.items()}
    size = chosen["image_size"]
    sides = list(size) if isinstance(size, list | tuple) else [size, size]
    if len(sides) != 2 or not all(type(side) is int and 0 < side <= MAX_IMAGE_SIDE for side in sides):
        raise UserError(f"data.image_size={size} must be a number or [height,width], from 1 to {MAX_IMAGE_SIDE}.")
    return chosen | {"image_size": sides}


def choose_preprocess(
    chosen: Mapping[str, Any], expected: Preprocess, augmentation: Augmentation, channel_choices: tuple[int, ...]
) -> Preprocess:
    """From what `choose_input` gives. Under `normalize=data`, the mean and deviation have yet to be measured."""
    (height, width), channels = chosen["image_size"], chosen["channels"]
    if channels not in channel_choices:
        raise UserError(f"data.channels={channels} is not possible here. Choose {some(channel_choices)}.")
    mean, std = ((0.0,), (1.0,)) if chosen["normalize"] == "none" else (expected.mean, expected.std)
    if len(mean) != channels:
        mean, std = (sum(mean) / len(mean),) * channels, (sum(std) / len(std),) * channels
    preprocess = Preprocess(
        (height, width), channels, chosen["resize"], mean, std, augmentation.margin, augmentation.flips
    )
    if preprocess.takes_points and (preprocess.train_size, chosen["normalize"]) != ((1, 1), "none"):
        raise UserError("Points have no size, and take augment=none and data.normalize=none. Remove those keys.")
    return preprocess


def channel_statistics(inventory: Inventory) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and deviation of up to 1,000 training images."""
    rows, preprocess = inventory.rows[inventory.indices("train")], inventory.store.preprocess
    sums = np.zeros((2, preprocess.channels))
    chosen = rows[:: len(rows) // 1000 + 1]
    for part in np.array_split(chosen, len(chosen) // 16 + 1):
        pixels = inventory.store.take(part, preprocess.size) / 255
        sums += len(part) * np.stack([pixels.mean(axis=(0, 1, 2)), np.square(pixels).mean(axis=(0, 1, 2))])
    mean, square = sums / len(chosen)
    std = np.sqrt(np.maximum(square - mean**2, 1e-4))
    return tuple(mean.round(4).tolist()), tuple(std.round(4).tolist())


def require_fit(spec: DataSpec, preprocess: Preprocess, model_spec: DataSpec, model_preprocess: Preprocess) -> None:
    """Refuse data whose targets or pixels mean something else to the model."""
    if (spec.task, tuple(spec.classes)) != (model_spec.task, tuple(model_spec.classes)):
        raise UserError(
            f"The data is {spec.task} with the classes {some(spec.classes)}, but the model is {model_spec.task} with "
            f"{some(model_spec.classes)}. Make the module with for_data(data, …), or score it with `imgcls evaluate`."
        )
    if not model_preprocess.accepts(preprocess):
        raise UserError(
            f"The data gives images of {preprocess.input_shape} by {preprocess.resize}, but the model takes "
            f"{model_preprocess.input_shape} by {model_preprocess.resize}. Leave image_size, channels and resize at auto."
        )
