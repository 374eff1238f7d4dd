"""`model.global_pool=token+avg`, the pooling that DINOv2's authors use under a linear head."""

from typing import Any

import torch
from torch import Tensor, nn

from ...errors import UserError


class TokenAndMean(nn.Module):
    """A vision transformer's class token, beside the mean of its patches."""

    def __init__(self, first_patch: int) -> None:
        super().__init__()
        self.first_patch = first_patch

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.cat([tokens[:, 0], tokens[:, self.first_patch :].mean(dim=1)], dim=1)


def pool_token_and_mean(net: Any) -> None:
    """Put that pooling in timm's place for a pooling layer, and widen the head to match."""
    if type(net).__name__ != "VisionTransformer" or net.cls_token is None:
        raise UserError("model.global_pool=token+avg needs a vision transformer with a class token. Remove it.")
    net.attn_pool, net.pool_include_prefix = TokenAndMean(net.num_prefix_tokens), True
    net.head = nn.Linear(2 * net.embed_dim, net.num_classes)
