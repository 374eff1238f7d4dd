"""The blocks of any network, counted from the top, for `model.tune_top` and `model.layer_decay`."""

from typing import Any

from timm.models import group_parameters

from ..errors import UserError
from .classifier import Classifier


def freeze_below_top(classifier: Classifier, blocks: int) -> None:
    """Leave the head and the last `blocks` blocks trainable, with the norm layers among them."""
    if type(blocks) is not int or blocks < 1:
        raise UserError(
            f"model.tune_top={blocks} must be a number of blocks, 1 or more. null trains them all, and "
            "model.head_only=true none."
        )
    frozen = [name for name, depth in depths_below_top(classifier).items() if depth >= blocks]
    classifier.freeze(frozen, head_only=False)


def depths_below_top(classifier: Classifier) -> dict[str, int]:
    """For each parameter of the network, how many blocks lie above it. Norm layers and the head are no blocks."""
    head, parameters = classifier.head_names(), dict(classifier.net.named_parameters())
    counted = 0
    depths: dict[str, int] = {}
    for names in reversed(_blocks_of(classifier.net)):
        depths |= dict.fromkeys(names, counted)
        counted += any(parameters[name].ndim > 1 and name not in head for name in names)
    return depths


def _blocks_of(net: Any) -> list[list[str]]:
    """The names of each block's parameters, from the input on. Outside timm, each layer counts as a block."""
    if hasattr(net, "group_matcher"):
        numbered = group_parameters(net, net.group_matcher(coarse=False))
        return [numbered[number] for number in sorted(numbered)]
    blocks = []
    for prefix, layer in net.named_modules():
        if hasattr(layer, "group_matcher"):  # a timm_backbone
            blocks += [[f"{prefix}.{name}" for name in block] for block in _blocks_of(layer)]
        else:
            seen = {name for block in blocks for name in block}
            blocks.append([name for name, _ in layer.named_parameters(prefix, recurse=False) if name not in seen])
    return blocks
