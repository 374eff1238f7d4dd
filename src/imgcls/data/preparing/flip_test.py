"""`data.can_flip=auto`: does it matter for the labels which way round an image is?

Two linear models predict the labels from the directions of the edges in each thumbnail. One sees the image as it is.
The other sees the mean of the image and its mirror image, which is all that training with flips leaves to learn. If
the first does clearly better on any class, flips would do harm.
"""

import re

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from ...tasks.targets import Tasks
from .inventory import Inventory
from .splits import in_turns
from .targets import encode_targets

_MOST_IMAGES = 2000
_DIMENSIONS = {"horizontal": 3, "vertical": 2}
_SIDES = {"horizontal": ("left", "right"), "vertical": ("up", "down")}
_CLEAR_GAIN, _STANDARD_ERRORS = 0.15, 3  # the share of a class's error that flips would add, and how surely
_LEAST_SKILL = 0.03


def why_not_flip(inventory: Inventory, flips: list[str]) -> str:
    """The reason against these flips, or nothing if they are safe. Only training images are looked at."""
    tasks, training = Tasks(inventory.spec), inventory.indices("train")
    classes = [name for task in tasks.values() for name in task.classes]
    words = {word.lower() for name in classes for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}
    for flip in flips:
        if words.issuperset(_SIDES[flip]):
            return f"the classes' names tell {' from '.join(_SIDES[flip])}"

    # One image of each group, or a model would only have to remember its twin.
    training = training[np.unique(inventory.groups[training], return_index=True)[1]]
    chosen = training[in_turns([inventory.samples[at] for at in training], inventory.listing)[:_MOST_IMAGES]]
    if len(chosen) < 10:
        return "there are too few images to test whether that is safe"
    images = torch.from_numpy(inventory.store.thumbnails(inventory.rows[chosen])).permute(0, 3, 1, 2) / 255
    targets = tasks.loss_targets(encode_targets(tasks, [inventory.samples[at] for at in chosen])).double().nan_to_num()

    features = _features(images)
    errors, variance = _held_out_errors(features, features, targets), targets.var(dim=0)
    if not (errors.mean(dim=0) < (1 - _LEAST_SKILL) * variance).any():
        return "the test cannot see what tells the labels apart, and so cannot show that it is safe"
    for flip in flips:
        blind = _held_out_errors(features, _features(images.flip(_DIMENSIONS[flip])), targets)
        added = blind - errors
        is_sure = added.mean(dim=0) > _STANDARD_ERRORS * added.std(dim=0) / len(added) ** 0.5
        if (is_sure & (added.mean(dim=0) > _CLEAR_GAIN * blind.mean(dim=0))).any():
            return f"a {flip} flip hides something that tells the labels apart"
    return ""


def _features(images: Tensor) -> list[Tensor]:
    """How strong the edges are in eight directions, in each cell of three grids; and the coarse colours."""
    down, across = torch.gradient(images.mean(dim=1, keepdim=True), dim=(2, 3))
    angles = torch.arange(8).view(1, 8, 1, 1) * torch.pi / 4
    edges = avg_pool2d((angles.cos() * across + angles.sin() * down).relu_().square_(), 8)
    grids = [normalize(avg_pool2d(edges, cells).sqrt().flatten(1)) for cells in (1, 2, 4)]
    return [*grids, avg_pool2d(images, 8).flatten(1)]


def _held_out_errors(features: list[Tensor], other_view: list[Tensor], targets: Tensor) -> Tensor:
    """The squared leave-one-out errors of ridge regression on the mean of two views, at each target's best penalty."""
    parts = [
        (one + other) / (one.var(dim=0).sum().sqrt() + 1e-6) for one, other in zip(features, other_view, strict=True)
    ]
    inputs = torch.cat(parts, dim=1).double()
    inputs, targets = inputs - inputs.mean(dim=0), targets - targets.mean(dim=0)
    strengths, directions = torch.linalg.eigh(inputs.T @ inputs)
    projected = inputs @ directions
    best = torch.full_like(targets, torch.inf)
    for penalty in (0.03, 0.3, 3, 30):
        weighted = projected / (strengths + penalty * strengths.mean() + 1e-9)
        leverage = (weighted * projected).sum(dim=1, keepdim=True) + 1 / len(inputs)
        errors = ((targets - weighted @ (projected.T @ targets)) / (1 - leverage)).square()
        best = torch.where(errors.mean(dim=0) < best.mean(dim=0), errors, best)
    return best
