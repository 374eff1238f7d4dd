"""`data.batch_size=auto`: how much memory a training step needs, and the batch that fits."""

import copy

import torch

from ..system.hardware import usable_memory
from ..tasks.interface import Room
from .accelerators import autocast, usable_gpu_memory
from .classifier import Classifier


def step_memory(classifier: Classifier, device: torch.device) -> tuple[int, int]:
    """Bytes for the weights, gradients and Adam's state; and bytes that each image adds."""
    model = copy.deepcopy(classifier).to(device).train()

    outputs: list[int] = []  # the bytes that each layer gives
    for layer in model.modules():
        layer.register_forward_hook(lambda _, __, output: outputs.append(getattr(output, "nbytes", 0)))

    def activations(count: int) -> int:
        kept = {}  # for the backward pass

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor.detach()

        images = torch.zeros(count, *model.preprocess.input_shape, device=device)
        with (
            torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor),
            autocast(device.type, model.precision),
        ):
            model(images, model.empty_inputs(images))
        # A frozen layer keeps nothing, but its input, its output and a residual still exist at once. So do the
        # copies of the images that augmentation makes.
        passing = 3 * max(outputs) + 4 * images.nbytes
        return sum(storage.nbytes() for storage in kept.values()) + passing

    fixed = sum(parameter.nbytes * (4 if parameter.requires_grad else 1) for parameter in model.parameters())
    of_two = activations(2)
    return fixed, max(1, activations(3) - of_two)


def room_on(classifier: Classifier, device: torch.device) -> Room:
    """A step may take 60% of the free memory, and data 25%. The rest is for workspaces and fragmentation."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):  # dropout draws
        fixed, per_image = step_memory(classifier, device)
    free = usable_gpu_memory(device) if device.type == "cuda" else usable_memory()
    return Room((0.6 * free - fixed) / per_image, free // 4)
