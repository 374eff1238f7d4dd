"""LayerCAM (Jiang et al., 2021), a Grad-CAM that also suits earlier layers: which parts of an image raised the model's answer."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from ..models.classifier import Classifier
from ..tasks.targets import Tasks

_LAYERS_TRIED = 24  # from the end
_FEWEST_CELLS = 36  # in a coarser grid every cell sees the whole image, and the padding decides which is brightest


def grad_cam(classifier: Classifier, pixels: np.ndarray, directions: Tensor) -> np.ndarray | None:
    """A map in 0..1 for each image, of the logits weighted by `directions`. None if no layer keeps positions."""
    if own_map := getattr(classifier.net, "heat_map", None):  # a network that knows where it looked
        images = torch.from_numpy(pixels).to(classifier.scale.device).permute(0, 3, 1, 2)
        return own_map(classifier.normalise(images)).cpu().numpy()
    outputs: list[tuple[Tensor, int]] = []  # each with the number of its cells

    def keep(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and output.requires_grad:
            grid = _as_grid(classifier, output, pixels)
            outputs.extend([] if grid is None else [(output, math.prod(grid.shape[2:]))])

    hooks = [layer.register_forward_hook(keep) for layer in classifier.net.modules()]
    try:
        with torch.enable_grad():
            device = classifier.scale.device
            images = (torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2) / 255).requires_grad_()
            answer = (classifier(images, classifier.empty_inputs(images)) * directions.to(device)).sum()
            fewest = min(_FEWEST_CELLS, max((cells for _, cells in outputs), default=0))
            last = [output for output, cells in reversed(outputs) if cells >= fewest][:_LAYERS_TRIED]
            gradients = torch.autograd.grad(answer, last, allow_unused=True) if last else ()
    finally:
        for hook in hooks:
            hook.remove()
    # The last layer whose positions matter: in a transformer's final block only the class token does.
    for output, gradient in zip(last, gradients, strict=True):
        features, slopes = _as_grid(classifier, output.detach(), pixels), _as_grid(classifier, gradient, pixels)
        if features is not None and slopes is not None and slopes.any():
            maps = (features * slopes.relu()).sum(dim=1)
            maps = maps - maps.amin(dim=(1, 2), keepdim=True)  # what the whole image shares explains nothing
            return (maps / maps.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)).cpu().numpy()
    return None


def among_all_logits(directions: Tensor, tasks: Tasks, target: str) -> Tensor:
    """One target's directions, with zeros for any others."""
    blocks = [directions if name == target else torch.zeros(len(directions), tasks[name].outputs) for name in tasks]
    return torch.cat(blocks, dim=1)


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    heat = cv2.resize(heat, pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((heat * 255).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    return (0.45 * pixels.mean(axis=2, keepdims=True) + 0.55 * colours).astype(np.uint8)


def _as_grid(classifier: Classifier, tensor: Tensor | None, images: np.ndarray) -> Tensor | None:
    """N × channels × height × width, from a convolution's output or a transformer's tokens."""
    if tensor is None or len(tensor) != len(images):  # a window of the image, as in Swin
        return None
    says_channels_last = getattr(classifier.net, "output_fmt", "") == "NHWC"
    patches = not says_channels_last and getattr(getattr(classifier.net, "patch_embed", None), "grid_size", None)
    if tensor.ndim == 4 and not patches:  # in a transformer, these are attention's heads
        # ConvNeXt has both layouts, so the grid is whichever two sides are shaped most like the image.
        layouts = [tensor, tensor.permute(0, 3, 1, 2)][:: -1 if says_channels_last else 1]
        proportion = images.shape[1] / images.shape[2]
        grid = min(layouts, key=lambda layout: abs(math.log(layout.shape[2] / layout.shape[3] / proportion)))
        return grid if grid.shape[2] * grid.shape[3] > 1 else None
    if tensor.ndim != 3 or not patches or tensor.shape[1] < math.prod(patches):
        return None
    return tensor[:, -math.prod(patches) :].transpose(1, 2).unflatten(2, patches)
