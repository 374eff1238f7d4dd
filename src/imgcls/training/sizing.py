"""`data.batch_size=auto`: how much memory a training step needs, and the batch that fits."""

import copy
from typing import TYPE_CHECKING

import torch

from ..system.hardware import autocast, usable_memory

if TYPE_CHECKING:
    from ..models.classifier import Classifier

_LARGEST = {"cuda": 256, "mps": 64, "cpu": 32}  # beyond these, a larger batch is hardly faster
_FEWEST_STEPS = 16  # an epoch; with fewer, a short run learns too little


def step_memory(classifier: "Classifier", device: torch.device) -> tuple[int, int]:
    """Bytes for the weights, gradients and Adam's state; and bytes that each image adds."""
    model = copy.deepcopy(classifier).to(device).train()

    def kept_for_backward(images: int) -> int:
        storages = {}

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor.detach()

        with (
            torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor),
            autocast(device.type, model.precision),
        ):
            model(torch.zeros(images, *model.preprocess.input_shape, device=device))
        return sum(storage.nbytes() for storage in storages.values())

    fixed = sum(parameter.nbytes * (4 if parameter.requires_grad else 1) for parameter in model.parameters())
    return fixed, max(1, kept_for_backward(3) - kept_for_backward(2))


def choose_batch_size(classifier: "Classifier", device: torch.device, images_per_device: int) -> int:
    fixed, per_image = step_memory(classifier, device)
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else usable_memory()
    fitting = (0.6 * free - fixed) / per_image  # the rest is for frozen layers, workspaces and fragmentation
    limit = min(fitting, _LARGEST[device.type], max(32, images_per_device / _FEWEST_STEPS))
    return 2 ** max(1, int(max(limit, 1)).bit_length() - 1)
