"""Write docs/reference.md from the YAML files in configs/. Run it after you add or change a key."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]
CONFIGS = ROOT / "configs"
INTRODUCTION = """\
# Reference

This page lists every key with its default. Set a key on the command line as `key=value`, and choose from a group as
`group=choice`. A choice may change the defaults of other keys, and `--cfg job` prints the values that a command will
use. [Configuration](configuration.md) explains how the parts fit together.

`python scripts/write_reference.py` writes this page from the files in `configs/`, so edit those and not the page.
"""


def keys_of(node: yaml.MappingNode, lines: list[str], prefix: str) -> Iterator[tuple[str, str, str]]:
    """Each key's dotted name, its value as it is typed in the file, and the comment on its line."""
    for key, value in node.value:
        if key.value == "defaults":
            continue
        is_block = isinstance(value, yaml.CollectionNode) and not value.flow_style
        last = key.end_mark if is_block else value.end_mark
        comment = lines[last.line][last.column :].partition("# ")[2].replace("<", "&lt;")
        if isinstance(value, yaml.MappingNode) and value.value and (is_block or not comment):
            if comment:
                yield prefix + key.value, "", comment
            yield from keys_of(value, lines, f"{prefix}{key.value}.")
        elif is_block:
            yield prefix + key.value, f"a list of {len(value.value)} entries", comment
        else:
            typed = " ".join(value.start_mark.buffer[value.start_mark.pointer : value.end_mark.pointer].split())
            yield prefix + key.value, f"`{typed}`", comment


def choices_of(file: Path) -> Iterator[tuple[str, str]]:
    """The entries of the file's defaults list, as a group and a choice. The group is empty for a plain file."""
    for entry in (yaml.safe_load(file.read_text("utf-8")) or {}).get("defaults", []):
        if isinstance(entry, dict):
            ((group, choice),) = entry.items()
            yield re.sub(r"^(override|optional) /?|@.*", "", group), "null" if choice is None else str(choice)
        elif entry != "_self_":
            yield "", entry


def section(title: str, file: Path, prefix: str) -> str:
    text = file.read_text("utf-8")
    prefix = "" if "# @package _global_" in text else prefix
    opening = re.match(r"(#.*\n)*", text)[0].partition("#\n")[0]  # the usage examples follow an empty comment
    about = [line[2:] for line in opening.splitlines() if not line.startswith("# @")]
    about = [f"Run it with `{line}`." if line.startswith("imgcls ") else line.replace("<", "&lt;") for line in about]
    if included := [f"`{name}`" for group, name in choices_of(file) if not group]:
        about.append(f"It also has the keys of {', '.join(included)}.")
    if chosen := [f"`{group}={choice}`" for group, choice in choices_of(file) if group and group != "local"]:
        about.append(f"It chooses {', '.join(chosen)}.")

    node = yaml.compose(text)
    rows = [(f"`{name}`", *rest) for name, *rest in keys_of(node, text.splitlines(), prefix)] if node else []
    table = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    if table:
        table = ["| Key | Default | Meaning |", "| --- | --- | --- |", *table]
    return "\n\n".join(part for part in (f"### {title}", "\n".join(about), "\n".join(table)) if part)


def reference() -> str:
    commands = sorted(CONFIGS.glob("*.yaml"), key=lambda file: (file.stem != "train", file.stem))
    groups = sorted(folder for folder in CONFIGS.glob("*/") if folder.name not in ("base", "local"))
    headings = ["Commands", "Shared keys", *(f"The {group.name} group" for group in groups)]
    contents = "\n".join(f"- [{heading}](#{heading.lower().replace(' ', '-')})" for heading in headings)

    parts = [INTRODUCTION.strip(), contents, "## Commands"]
    parts += [section(f"`imgcls {file.stem}`", file, "") for file in commands]
    parts.append("## Shared keys")
    parts += [section(f"`base/{file.stem}`", file, f"{file.stem}.") for file in sorted(CONFIGS.glob("base/*.yaml"))]
    for group in groups:
        parts.append(f"## The {group.name} group")
        parts += [
            section(f"`{group.name}={file.stem}`", file, f"{group.name}.") for file in sorted(group.glob("*.yaml"))
        ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/reference.md").write_text(reference(), encoding="utf-8", newline="\n")
