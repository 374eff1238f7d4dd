"""Any network of timm."""

from typing import Any

import timm
from torch import nn

from ...errors import UserError, did_you_mean
from .layer_pool import LayerPool
from .token_pool import pool_token_and_mean

# A checkpoint stores these arguments, and must not be able to make timm read a file or the network.
_FORBIDDEN = ("pretrained", "checkpoint_path", "cache_dir", "pruned")
_OUR_POOLS = ("token+avg", "layers")


def timm_net(input_shape: tuple[int, int, int], outputs: int, name: str, **arguments: Any) -> nn.Module:
    """With random weights."""
    if arguments.get("global_pool") == "layers":
        backbone = timm.create_model(name, num_classes=0, **timm_arguments(input_shape, name, arguments))
        return LayerPool(backbone, input_shape, outputs)
    net = timm.create_model(name, num_classes=outputs, **timm_arguments(input_shape, name, arguments))
    if arguments.get("global_pool") == "token+avg":
        pool_token_and_mean(net)
    return net


def timm_arguments(input_shape: tuple[int, int, int], name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if forbidden := [key for key in arguments if key.startswith(_FORBIDDEN)]:
        raise UserError(f"model.{forbidden[0]} is not passed to timm. For weights, use model.pretrained=FILE.")
    size = {"img_size": tuple(input_shape[1:])} if timm_config(name).get("fixed_input_size") else {}
    for_timm = {key: value for key, value in arguments.items() if key != "global_pool" or value not in _OUR_POOLS}
    return {"in_chans": input_shape[0], **size, **for_timm}


def timm_config(name: str | None) -> dict[str, Any]:
    """What timm knows of the network's weights: where they are, their image size, mean and deviation."""
    if not name:
        raise UserError("model=timm needs a name, such as model.name=vit_tiny_patch16_224.")
    if ":" in name or "/" in name or not timm.is_model(name):
        raise UserError(f"model.name={name} is not a timm network.{did_you_mean(name, timm.list_models())}")
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        known = ", ".join(timm.list_pretrained(name.split(".")[0] + ".*"))
        raise UserError(f"model.name={name}: timm has no such weights. It has {known}.") from error
    return config.to_dict() if config else {}
