"""The data of a stored run. The run may be a stranger's, so its config may name only our sources and augmentations."""

from typing import Any

from omegaconf import DictConfig

from ..data.datamodule import ImageDataModule
from ..errors import UserError
from ..system.files import PACKAGE
from .config.stored import plain
from .config.targets import instantiate_partial
from .instantiate import instantiate_datamodule


def instantiate_stored_data(cfg: DictConfig) -> ImageDataModule:
    if not all(_is_kind_of(target, {"ImageDataModule"}) for target in _targets(plain(cfg.data))):
        raise UserError(
            f"The run's data source, {cfg.data._target_}, is not in {PACKAGE.name}.data. Name the data with data=."
        )
    kinds = {"Augmentation", "BasicTransform", "BaseCompose"}
    if not all(_is_kind_of(target, kinds) for target in _targets(plain(cfg.get("augment")))):
        raise UserError(f"Its augmentation is not from {PACKAGE.name}.data or albumentations.")
    return instantiate_datamodule(cfg)


def _targets(node: Any) -> list[str]:
    if isinstance(node, dict):
        return [str(value) for key, value in node.items() if key == "_target_"] + _targets(list(node.values()))
    return [target for item in node for target in _targets(item)] if isinstance(node, list) else []


def _is_kind_of(target: str, kinds: set[str]) -> bool:
    if not target.startswith((f"{PACKAGE.name}.data.", "albumentations.")):
        return False
    found = instantiate_partial({"_target_": target}, "data").func
    return any(kind.__name__ in kinds for kind in getattr(found, "__mro__", ()))
