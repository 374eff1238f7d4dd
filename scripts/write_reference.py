"""Write docs/reference.md from the YAML files in configs/. Run it after you add or change a key."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

ROOT = Path(__file__).resolve().parents[1]
CONFIGS = ROOT / "configs"
# These commands, groups and choices are listed before the others.
FIRST = ["train", "predict", "data", "model", "trainer", "optimizer", "default", "folder", "csv", "timm"]
PRESETS = ("experiment", "debug")  # their files only change keys that are defined elsewhere
INTRODUCTION = """\
# Reference

This page lists every key with its default. Set a key on the command line as `key=value`, and choose from a group as
`group=choice`. If a default is followed by names in brackets, it belongs to those choices and to any that build on them.
A default such as `${seed}` takes the value of that other key. To see all the values that a command will use, add
`--cfg job` to it. [Configuration](configuration.md) explains how the parts fit together.

`python scripts/write_reference.py` writes this page from the files in `configs/`, so edit those and not the page."""


class Key(NamedTuple):
    """A key's dotted name, its value as it is typed in the file, and the comment on its line."""

    name: str
    value: str
    comment: str


def keys_in(file: Path) -> list[Key]:
    text = file.read_text("utf-8")
    group = file.stem if file.parent.name == "base" else file.parent.name
    is_global = file.parent == CONFIGS or "# @package _global_" in text
    return list(keys_below(yaml.compose(text), text.splitlines(), "" if is_global else f"{group}."))


def keys_below(node: yaml.MappingNode | None, lines: list[str], prefix: str) -> Iterator[Key]:
    for key, value in node.value if node else []:
        if key.value == "defaults":
            continue
        is_block = isinstance(value, yaml.CollectionNode) and not value.flow_style
        last = key.end_mark if is_block else value.end_mark
        comment = lines[last.line][last.column :].partition("# ")[2]
        if isinstance(value, yaml.MappingNode) and value.value and (is_block or not comment):
            if comment:
                yield Key(prefix + key.value, "", comment)
            yield from keys_below(value, lines, f"{prefix}{key.value}.")
        elif is_block:
            yield Key(prefix + key.value, "[…]", comment)
        else:
            typed = value.start_mark.buffer[value.start_mark.pointer : value.end_mark.pointer]
            yield Key(prefix + key.value, " ".join(typed.split()), comment)


def defaults_of(file: Path) -> tuple[list[str], dict[str, str]]:
    """The file's defaults list: the files that it includes, and what it chooses from each group."""
    included, chosen = [], {}
    for entry in (yaml.safe_load(file.read_text("utf-8")) or {}).get("defaults", []):
        if isinstance(entry, dict):
            ((group, choice),) = entry.items()
            if choice and group != "optional local":
                chosen[re.sub(r"^override /?|@.*", "", group)] = choice
        elif entry != "_self_":
            included.append(entry.partition("@")[0])
    return included, chosen


def inherited_names(file: Path) -> set[str]:
    """The keys that a choice has from its group's file in base/, and from the choices that it builds on."""
    parents = [file.with_stem(name) for name in defaults_of(file)[0]]
    sources = [*CONFIGS.glob(f"base/{file.parent.name}.yaml"), *(parent for parent in parents if parent.exists())]
    return {key.name for source in sources for key in keys_in(source)}.union(*map(inherited_names, sources))


def description(file: Path) -> str:
    opening = re.match(r"(#.*\n)*", file.read_text("utf-8"))[0].partition("#\n")[0]  # examples follow an empty comment
    lines = [line[2:] for line in opening.splitlines() if not line.startswith("# @")]
    lines.sort(key=lambda line: line.startswith("imgcls "))
    return " ".join(f"Run it with `{line}`." if line.startswith("imgcls ") else escaped(line) for line in lines)


def escaped(text: str) -> str:
    return text.replace("<", "&lt;").replace("~", "\\~")


def code(words: list[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def key_row(key: Key) -> list[str]:
    return [f"`{key.name}`", key.value and f"`{key.value}`", escaped(key.comment)]


def most_used_first(path: Path) -> tuple[int, str]:
    return FIRST.index(path.stem) if path.stem in FIRST else len(FIRST), path.stem


def command_section(file: Path) -> list[str]:
    included, chosen = defaults_of(file)
    about = [description(file)]
    if "train" in included:
        about.append("It also takes all the keys and groups of [`train`](#imgcls-train).")
    elif chosen:
        about.append(f"By default it chooses {code([f'{group}={choice}' for group, choice in chosen.items()])}.")
    if "base/data" in included and "data" not in chosen:
        about.append("It also takes the choices and keys of [the data group](#the-data-group).")
    rows = [key_row(key) for key in keys_in(file)]
    return [f"## imgcls {file.stem}", " ".join(about), table(["Key", "Default", "Meaning"], rows)]


def group_section(folder: Path) -> list[str]:
    """A table of the choices, and one of the keys. A key that several choices define alike has one row."""
    files, choices = sorted(folder.glob("*.yaml"), key=most_used_first), []
    definitions: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        included, chosen = defaults_of(file)
        inherited, settings = inherited_names(file), [f"{group}={choice}" for group, choice in chosen.items()]
        for key in keys_in(file):
            is_own = key.name.startswith(f"{folder.name}.") and not key.name.endswith("._target_")
            if is_own and key.name not in inherited and folder.name not in PRESETS:
                definitions[key.name, key.comment][key.value].append(file.stem)
            elif key.value:
                settings.append(f"{key.name}={key.value}")
        about = [description(file), f"It builds on {code(included)}." if included else ""]
        choices.append([f"`{file.stem}`", " ".join(filter(None, about)), "<br>".join(f"`{each}`" for each in settings)])

    rows = [key_row(key) for file in CONFIGS.glob(f"base/{folder.name}.yaml") for key in keys_in(file)]
    for (name, comment), owners in definitions.items():
        defaults = [f"`{value}` ({', '.join(names)})" for value, names in owners.items()]
        heirs = [file for file in files if name in inherited_names(file)]
        if [len(names) + len(heirs) for names in owners.values()] == [len(files)]:  # one default serves every choice
            defaults = [f"`{value}`" for value in owners]
        rows.append([f"`{name}`", "<br>".join(defaults), escaped(comment)])
    return [
        f"## The {folder.name} group",
        table([f"`{folder.name}=`", "What it is", "What it sets"], choices),
        table(["Key", "Default", "Meaning"], rows),
    ]


def reference() -> str:
    commands = sorted(CONFIGS.glob("*.yaml"), key=most_used_first)
    groups = sorted((path for path in CONFIGS.glob("*/") if path.name not in ("base", "local")), key=most_used_first)
    parts = [
        INTRODUCTION,
        "**Commands:** " + ", ".join(f"[{file.stem}](#imgcls-{file.stem})" for file in commands),
        "**Groups:** " + ", ".join(f"[{folder.name}](#the-{folder.name}-group)" for folder in groups),
    ]
    for file in commands:
        parts += command_section(file)
    for folder in groups:
        parts += group_section(folder)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/reference.md").write_text(reference(), encoding="utf-8", newline="\n")
