"""`model.global_pool=layers`: a head that sees several depths of a network, and not only its end."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ...errors import UserError, some

_FAMILIES = ("VisionTransformer", "ConvNeXt", "ResNet", "EfficientNet", "MobileNetV3")
_TOP_DEPTHS, _LOWER_DEPTHS = 3, 5  # each of the last blocks, and some that are spread over the others


class LayerPool(nn.Module):
    """Pools the output of eight blocks in three ways each, and gives that to the head beside the usual features.

    Early blocks still hold colour and texture. The maximum keeps a small spot that the mean would wash out.
    `backbone` is a network of timm with no head of its own.
    """

    def __init__(self, backbone: Any, input_shape: tuple[int, int, int], outputs: int) -> None:
        super().__init__()
        if type(backbone).__name__ not in _FAMILIES:
            raise UserError(f"model.global_pool=layers takes these kinds of network: {some(_FAMILIES)}. Remove it.")
        self.backbone = backbone
        blocks = [at for at, layer in enumerate(self.layers()) if _is_block(layer)]
        lower = blocks[:-_TOP_DEPTHS]
        spread = [lower[(len(lower) * step - 1) // _LOWER_DEPTHS] for step in range(1, _LOWER_DEPTHS + 1) if lower]
        self.depths = sorted({*spread, *blocks[-_TOP_DEPTHS:]})

        with torch.no_grad():
            maps, pooled = self.eval().run(torch.zeros(1, *input_shape), [])
            # Of the depths together, and of the usual features. A fitted head gives each of the two an equal say.
            self.widths = [sum(part.shape[1] for part in pooled), self._usual_features(maps).shape[1]]
        self.head = nn.Linear(sum(self.widths), outputs)
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        return self.finish(*self.run(images, []))

    def layers(self) -> list[Callable[[Tensor], Tensor]]:
        """All that the backbone does before it pools, in order."""
        net = self.backbone
        if self._has_tokens:
            return [net.patch_embed, net._pos_embed, net.patch_drop, net.norm_pre, *net.blocks, net.norm]
        names = [name for name, _ in net.named_children()]
        end = names.index("global_pool" if "global_pool" in names else "head")
        return [layer for name in names[:end] for layer in _opened(getattr(net, name))]

    def run(
        self, maps: Tensor, pooled: list[Tensor], start: int = 0, stop: int | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Through some of the `layers`. Returns their output, and `pooled` with what their depths add to it."""
        for at, layer in list(enumerate(self.layers()))[start:stop]:
            maps = layer(maps)
            if at in self.depths:
                pooled = [*pooled, self._pool(maps)]
        return maps, pooled

    def finish(self, maps: Tensor, pooled: list[Tensor]) -> Tensor:
        """The logits. The features are scaled down, or at a usual rate so wide a head would take huge steps."""
        return self.head(torch.cat([*pooled, self._usual_features(maps)], dim=1) / (3 * len(self.depths)))

    def get_classifier(self) -> nn.Module:
        return self.head

    def no_weight_decay(self) -> set[str]:
        return {f"backbone.{name}" for name in getattr(self.backbone, "no_weight_decay", set)()}

    @property
    def patch_embed(self) -> nn.Module | None:
        """By which the heat maps know a transformer."""
        return self.backbone.patch_embed if self._has_tokens else None

    @property
    def _has_tokens(self) -> bool:
        return type(self.backbone).__name__ == "VisionTransformer"

    def _usual_features(self, maps: Tensor) -> Tensor:
        return self.backbone.forward_head(maps, pre_logits=True).float()

    def _pool(self, maps: Tensor) -> Tensor:
        places = maps[:, self.backbone.num_prefix_tokens :] if self._has_tokens else maps.flatten(2).transpose(1, 2)
        places = nn.functional.layer_norm(places.float(), (int(places.shape[-1]),))
        mean = places.mean(dim=1)
        deviation = ((places - mean[:, None]).square().mean(dim=1) + 1e-6).sqrt()
        return torch.cat([mean, places.amax(dim=1), deviation], dim=1)


def _opened(layer: Any) -> Iterator[nn.Module]:
    if type(layer).__name__ == "ConvNeXtStage":
        yield from (layer.downsample, *layer.blocks)
    elif type(layer) is nn.Sequential:
        for child in layer:
            yield from _opened(child)
    else:
        yield layer


def _is_block(layer: object) -> bool:
    """In these families, only a block has a place for stochastic depth."""
    return hasattr(layer, "drop_path") or hasattr(layer, "drop_path1")
