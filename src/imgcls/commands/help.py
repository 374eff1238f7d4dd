"""`--help`, read from the YAML files, so that it is instant and cannot fall behind them."""

import re

from ..config.groups import groups
from ..system.files import CONFIGS


def commands() -> list[str]:
    return sorted((file.stem for file in CONFIGS.glob("*.yaml")), key=lambda name: (name != "train", name))


def overview() -> str:
    lines = [f"  {name:<10}{_text(name).splitlines()[0].removeprefix('# ')}" for name in commands()]
    return "\n".join(["Usage: imgcls COMMAND key=value…", "", *lines, "", "imgcls COMMAND --help lists its keys."])


def command_help(command: str) -> str:
    about, _, rest = _text(command).partition("\n\n")
    defaults, _, keys = rest.partition("\n\n") if rest.startswith("defaults:") else ("", "", rest)
    sections = [re.sub(r"(?m)^# ?", "", about)]
    if used := [f"  {name}: {', '.join(choices)}" for name, choices in groups().items() if f"- {name}:" in defaults]:
        sections.append("\n".join(["Groups (group=choice):", *used]))
    sections.append("Keys:\n" + _indented(keys))
    for name in re.findall(r"- base/(\w+)", defaults):
        sections.append(f"Keys under {name}. (each choice adds its own):\n" + _indented(_text(f"base/{name}")))
    if "- train\n" in defaults:
        sections.append("It also takes the groups and keys of `imgcls train --help`.")
    return "\n\n".join([*sections, "--cfg job prints the whole config. +key=value adds a key, and ~key removes one."])


def _text(name: str) -> str:
    return (CONFIGS / f"{name}.yaml").read_text(encoding="utf-8")


def _indented(yaml: str) -> str:
    return "\n".join(f"  {line}" for line in yaml.splitlines() if line and not line.startswith("# @"))
