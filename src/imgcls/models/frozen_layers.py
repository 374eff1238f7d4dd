"""Cuts a classifier in two: its frozen layers, and the layers that train on their output."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .classifier import Classifier, in_evaluation_mode
from .nets.layer_pool import LayerPool


class Halves(NamedTuple):
    """`top(frozen(images))` gives the classifier's logits."""

    frozen: Callable[[Tensor], Tensor]
    top: Callable[[Tensor], Tensor]


def cut_above_frozen_layers(classifier: Classifier) -> Halves | None:
    """Any network can be cut below its head, and a vision transformer or a `LayerPool` between any two blocks."""
    trained = {name for name, parameter in classifier.net.named_parameters() if parameter.requires_grad}
    if trained <= classifier.head_names():
        return _cut_below_head(classifier)
    if isinstance(classifier.net, LayerPool):
        return _cut_between_depths(classifier, classifier.net, trained)
    if type(classifier.net).__name__ == "VisionTransformer":
        return _cut_between_blocks(classifier, trained)
    return None


def _cut_below_head(classifier: Classifier) -> Halves:
    head = classifier.head

    def frozen(images: Tensor) -> Tensor:
        with classifier.watching_head() as seen:
            classifier.image_logits(images)
        return seen[-1]

    def top(features: Tensor) -> Tensor:
        return head(features[:, :, None, None] if isinstance(head, nn.Conv2d) else features).flatten(1)

    return Halves(frozen, top)


def _cut_between_blocks(classifier: Classifier, trained: set[str]) -> Halves | None:
    net: Any = classifier.net
    if not all(name.startswith(("blocks.", "norm.", "attn_pool.", "fc_norm.", "head.")) for name in trained):
        return None
    first = min((int(name.split(".")[1]) for name in trained if name.startswith("blocks.")), default=len(net.blocks))
    frozen_blocks, top_blocks = net.blocks[:first], net.blocks[first:]

    def frozen(images: Tensor) -> Tensor:
        tokens = net._pos_embed(net.patch_embed(classifier.normalise(images)))
        return frozen_blocks(net.norm_pre(net.patch_drop(tokens)))

    return Halves(frozen, lambda tokens: net.forward_head(net.norm(top_blocks(tokens))))


def _cut_between_depths(classifier: Classifier, net: LayerPool, trained: set[str]) -> Halves | None:
    """An image's row holds what has been pooled so far, and then the output of the last frozen layer."""
    if any(name.count(".") == 1 for name in trained - classifier.head_names()):  # a transformer's positions
        return None
    layers = [layer if isinstance(layer, nn.Module) else nn.Identity() for layer in net.layers()]
    learns = [any(weight.requires_grad for weight in layer.parameters()) for layer in layers]
    if not (first := [*learns, True].index(True)):
        return None
    with torch.no_grad(), in_evaluation_mode(net):
        blank = torch.zeros(1, *classifier.preprocess.input_shape, device=classifier.scale.device)
        shape = net.run(blank, [], stop=first)[0].shape[1:]

    def frozen(images: Tensor) -> Tensor:
        maps, pooled = net.run(classifier.normalise(images), [], stop=first)
        return torch.cat([*pooled, maps.flatten(1).float()], dim=1)

    def top(rows: Tensor) -> Tensor:
        pooled, maps = rows[:, : -shape.numel()], rows[:, -shape.numel() :].unflatten(1, shape)
        layout = classifier.layout if maps.ndim == 4 else torch.contiguous_format
        return net.finish(*net.run(maps.contiguous(memory_format=layout), [pooled], start=first))

    return Halves(frozen, top)


@torch.no_grad()
def can_run_once(halves: Halves, module: nn.Module, classifier: Classifier, images: Tensor) -> bool:
    """Whether the halves give the true logits, and the frozen one gives in training what it gives in evaluation."""
    with in_evaluation_mode(module), suppress(RuntimeError):  # the head takes something other than a row of features
        logits, features = classifier.image_logits(images), halves.frozen(images)
        if not torch.allclose(halves.top(features).float(), logits, rtol=1e-3, atol=1e-4):
            return False
        module.train()
        if any(layer.training and getattr(layer, "track_running_stats", False) for layer in classifier.modules()):
            return False
        return torch.equal(halves.frozen(images), features)  # dropout would make them differ
    return False
