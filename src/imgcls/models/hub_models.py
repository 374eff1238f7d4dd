"""Models on the Hugging Face hub, such as facebook/dinov2-small. Each becomes a timm network with those weights.

A checkpoint names only the timm network, so it needs no hub, and no code of the repository is ever run.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..errors import UserError
from .hub import download

# These weights of timm are copies. They are downloaded from those who trained them.
ORIGINALS = {
    "vit_small_patch14_dinov2.lvd142m": "facebook/dinov2-small",
    "vit_base_patch14_dinov2.lvd142m": "facebook/dinov2-base",
    "vit_base_patch16_224.orig_in21k_ft_in1k": "google/vit-base-patch16-224",
}
# The models of the transformers library that timm has too, by their kind, depth and width.
_TRANSFORMER_SIZES = {(12, 192): "tiny", (12, 384): "small", (12, 768): "base", (24, 1024): "large"}
_RESNETS = {
    ("basic", 2, 2, 2, 2): "resnet18",
    ("basic", 3, 4, 6, 3): "resnet34",
    ("bottleneck", 3, 4, 6, 3): "resnet50",
    ("bottleneck", 3, 4, 23, 3): "resnet101",
    ("bottleneck", 3, 8, 36, 3): "resnet152",
}
_TRANSFORMER_NAMES = {
    r"^(vit|dinov2)\.": "",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer": "blocks",
    r"^layernorm": "norm",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
_RESNET_NAMES: dict[str, Any] = {
    r"^resnet\.": "",
    r"^embedder\.embedder\.convolution": "conv1",
    r"^embedder\.embedder\.normalization": "bn1",
    r"^encoder\.stages\.(\d)\.layers": lambda match: f"layer{int(match[1]) + 1}",
    r"\.layer\.(\d)\.convolution": lambda match: f".conv{int(match[1]) + 1}",
    r"\.layer\.(\d)\.normalization": lambda match: f".bn{int(match[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
}


@dataclass(frozen=True)
class HubModel:
    """A repository, the timm network that its weights fit, and the `input_size`, `mean` and `std` that they expect."""

    repository: str
    timm_name: str
    expected: dict[str, Any]
    arguments: dict[str, Any] = field(default_factory=dict)  # where it differs from that network's defaults


def find_on_hub(name: str) -> HubModel:
    repository = re.sub(r"^hf[-_]hub:", "", name)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository):
        raise UserError(f"model.name={name} is neither a timm network nor a hub name, such as facebook/dinov2-small.")
    config = _read_json(repository, "config.json")
    if "architecture" in config:  # timm wrote it
        expected = config.get("pretrained_cfg", config)
        return HubModel(repository, config["architecture"], expected, config.get("model_args", {}))
    timm_name = _timm_name(config)
    if timm_name is None:
        raise UserError(
            f"{repository} is a {config.get('model_type')} model, which has no timm network here. A hub name can be "
            "one of timm's own, such as timm/convnext_tiny.fb_in22k, or a DINOv2, ViT or ResNet of a usual size."
        )
    inputs = _read_json(repository, "preprocessor_config.json")
    size = inputs.get("crop_size") or inputs["size"]
    side = size if isinstance(size, int) else min(size.values())
    expected = {"input_size": (3, side, side), "mean": inputs["image_mean"], "std": inputs["image_std"]}
    return HubModel(repository, timm_name, expected)


def normalisation_of(repository: str) -> dict[str, Any]:
    """The `mean` and `std` that a repository's weights expect; nothing if it holds only weights."""
    try:
        expected = find_on_hub(repository).expected
    except UserError:
        return {}
    return {name: expected[name] for name in ("mean", "std") if name in expected}


def with_timm_names(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Weights that the transformers library saved, under timm's names and without their head."""
    patterns = _RESNET_NAMES if any("embedder.embedder" in name for name in weights) else _TRANSFORMER_NAMES
    renamed = {}
    for name, tensor in weights.items():
        for pattern, replacement in patterns.items():
            name = re.sub(pattern, replacement, name)
        if not name.startswith(("classifier.", "pooler.", "embeddings.mask_token")):
            renamed[name] = tensor
    for query in [name for name in renamed if ".query." in name]:  # timm keeps these three in one matrix
        parts = [renamed.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        renamed[query.replace("query", "qkv")] = torch.cat(parts)
    return renamed


def _read_json(repository: str, filename: str) -> dict[str, Any]:
    return json.loads(Path(download(repository, filename)).read_bytes())


def _timm_name(config: dict[str, Any]) -> str | None:
    kind = config.get("model_type")
    if kind == "resnet" and not config.get("downsample_in_bottleneck"):
        return _RESNETS.get((config["layer_type"], *config["depths"]))
    size = _TRANSFORMER_SIZES.get((config.get("num_hidden_layers", 0), config.get("hidden_size", 0)))
    if kind not in ("vit", "dinov2") or not size or config["hidden_size"] != 64 * config["num_attention_heads"]:
        return None
    return f"vit_{size}_patch{config['patch_size']}_{'dinov2' if kind == 'dinov2' else 224}"
