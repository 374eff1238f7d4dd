"""Gives the clone a name of its own: package, command, configs and docs. Use `make rename NAME=leaves`."""

import keyword
import re
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("src", "configs", "scripts", "tests", "docs", "notebooks", ".ci", ".github")
SUFFIXES = ("", ".py", ".yaml", ".yml", ".md", ".toml", ".sh", ".cpp", ".txt", ".html", ".js", ".ipynb")


def rename(new: str) -> None:
    old = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["name"]
    if not re.fullmatch(r"[a-z][a-z0-9_]*[a-z0-9]", new) or keyword.iskeyword(new):
        sys.exit(f"{new!r} cannot name a package. Use lower-case letters, digits and _, as in: make rename NAME=leaves")
    if new == old or new in FOLDERS or find_spec(new):
        sys.exit(f"{new!r} is taken, by this project or by an installed package. Choose another name.")
    if old != "img" + "cls":  # a name of the user's may also be an ordinary word, which must not be replaced
        sys.exit(f"This project is already renamed to {old!r}. To choose again, undo that with git first.")
    for file in [*ROOT.glob("*"), *(file for folder in FOLDERS for file in (ROOT / folder).rglob("*"))]:
        # The stored runs must stay as the old name wrote them.
        if file.is_file() and file.suffix in SUFFIXES and "stored_runs" not in file.parts and file.name != "LICENSE":
            content = file.read_bytes()
            changed = content.replace(old.encode(), new.encode()).replace(old.upper().encode(), new.upper().encode())
            if file.name.startswith("README"):  # which need no longer offer this
                changed = re.sub(rb"(?m)^\|.*make rename.*\n", b"", changed)
            if changed != content:
                file.write_bytes(changed)
    (ROOT / "src" / old).rename(ROOT / "src" / new)
    print(f"Once it is installed again, the command is `{new}`.")


if __name__ == "__main__":
    rename(sys.argv[1] if len(sys.argv) > 1 else "")
