"""The network of `model=good_only`, after AnomalyDINO (Damm et al., 2024)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ...errors import SettingError

_DEPTHS = (1 / 3, 1 / 2, 3 / 4, 1)  # of the backbone. The lower blocks still see texture
_ODDEST = 0.01  # the share of an image's patches that gives its distance
_COMPARED_AT_ONCE = 4096


class PatchMemory(nn.Module):
    """Keeps a random sample of the patches of good images. An image is unusual if some of its patches are far from all.

    The head holds the threshold: the logit is the logarithm of an image's distance over that threshold.
    `normal` and `false_alarms` are the keys of those names, which the data and the module read.
    """

    memory: Tensor
    draws: Tensor
    owners: Tensor

    def __init__(
        self,
        input_shape: tuple[int, int, int],
        outputs: int,
        backbone: Any,
        patches: int = 20_000,
        false_alarms: float = 0.05,
        normal: str = "auto",
    ) -> None:
        super().__init__()
        if type(backbone).__name__ != "VisionTransformer":
            raise SettingError("model=good_only takes a vision transformer as model.timm_backbone.")
        if type(patches) is not int or patches < 1:
            raise SettingError(f"model.patches={patches} must be a whole number, such as 20000.")
        if not (isinstance(false_alarms, float) and 0 < false_alarms < 1):
            raise SettingError(f"model.false_alarms={false_alarms} must be a share between 0 and 1, such as 0.05.")
        self.backbone, self.false_alarms = backbone, false_alarms
        self.blocks = sorted({max(1, round(depth * len(backbone.blocks))) - 1 for depth in _DEPTHS})
        self.register_buffer("memory", torch.zeros(patches, backbone.embed_dim))
        self.register_buffer("draws", torch.full((patches,), -1.0))  # a random number for each; the highest ones stay
        self.register_buffer("owners", torch.full((patches,), -1))  # the group of each one's image
        self.head = nn.Linear(1, outputs)
        nn.init.ones_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, images: Tensor, groups: Tensor | None = None) -> Tensor:
        """With the images' `groups`, each is judged as if its group had been held out."""
        distances = self.distances(images, groups).flatten(1)
        oddest = distances.topk(max(1, round(_ODDEST * int(distances.shape[1])))).values
        return self.head(oddest.mean(dim=1, keepdim=True).clamp(min=1e-6).log())

    def patches_of(self, images: Tensor) -> Tensor:
        """N × rows × columns × features, each of length 1."""
        maps = self.backbone.forward_intermediates(images, self.blocks, norm=True, intermediates_only=True)
        return normalize(torch.stack(maps).float().mean(dim=0).permute(0, 2, 3, 1), dim=3)

    def distances(self, images: Tensor, groups: Tensor | None = None) -> Tensor:
        """N × rows × columns: the cosine distance from each patch to the nearest one in memory."""
        patches, nearest = self.patches_of(images), []
        for part, owners in zip(
            self.memory.split(_COMPARED_AT_ONCE), self.owners.split(_COMPARED_AT_ONCE), strict=True
        ):
            cosines = patches @ part.T
            if groups is not None:
                cosines.masked_fill_(groups.view(-1, 1, 1, 1) == owners, 0)
            nearest.append(cosines.amax(dim=3))
        return 1 - torch.stack(nearest).amax(dim=0)

    def forget(self) -> None:
        self.memory.zero_()
        self.draws.fill_(-1)

    @torch.no_grad()
    def remember(self, images: Tensor, groups: Tensor) -> None:
        """Every patch so far has the same chance to be in memory, whose size never changes."""
        patches = self.patches_of(images).flatten(0, 2)
        self.draws, kept = torch.cat([self.draws, torch.rand_like(patches[:, 0])]).topk(len(self.memory))
        self.memory = torch.cat([self.memory, patches])[kept]
        self.owners = torch.cat([self.owners, groups.repeat_interleave(len(patches) // len(groups))])[kept]

    @torch.no_grad()
    def heat_map(self, images: Tensor) -> Tensor:
        """From 0 to 1. It starts at half of the threshold, so a good image stays dark."""
        heat = (self.distances(images) * self.head.bias.exp() - 0.5).clamp(min=0)
        return heat / heat.amax(dim=(1, 2), keepdim=True).clamp(min=1)
