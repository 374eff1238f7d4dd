"""The config groups and their choices, read from the folders of configs/."""

from ..system.files import CONFIGS

_NOT_GROUPS = ("base", "local")


def groups() -> dict[str, list[str]]:
    folders = sorted(folder for folder in CONFIGS.glob("*/") if folder.name not in _NOT_GROUPS)
    return {folder.name: sorted(file.stem for file in folder.glob("*.yaml")) for folder in folders}
