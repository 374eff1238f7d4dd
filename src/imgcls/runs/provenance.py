"""What made a run: its code, configs, packages, hardware and command."""

import platform
import shutil
import subprocess
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from ..system.console import log
from ..system.files import CONFIGS, PACKAGE, keep_aside, write_json, write_text
from .folder import RunFolder

_SOURCE_SUFFIXES = (".py", ".yaml", ".html", ".css", ".js", ".jinja")  # so never data, and never a .env


def save_provenance(run: RunFolder, hardware: str) -> None:
    environment, code = run.path / "environment.json", run.path / "code"
    if environment.exists():  # a resumed run keeps the record of its start
        return
    copy_code(code)
    commit = _git("ls-files", "__init__.py") and _git("rev-parse", "HEAD").strip()
    patterns = [f"{folder}/*{suffix}" for folder in (PACKAGE, CONFIGS) for suffix in _SOURCE_SUFFIXES]
    if diff := commit and _git("diff", "HEAD", "--", *patterns):
        write_text(code / "uncommitted.diff", diff)
    facts = {"git_commit": commit or None, "python": platform.python_version(), "system": platform.platform()}
    write_json(environment, facts | {"hardware": hardware, "packages": installed_packages()})


def copy_code(code: Path) -> None:
    for source, target in ((PACKAGE, code / "src" / PACKAGE.name), (CONFIGS, code / "configs")):
        for file in source.rglob("*"):
            below = file.relative_to(source)
            if file.suffix in _SOURCE_SUFFIXES and below.parts[0] not in ("local", "configs"):
                (target / below).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target / below)


def save_readme(run: RunFolder, command: str, folder: str, note: str | None, result: Sequence[str]) -> None:
    def verbatim(text: str) -> str:
        return "\n".join(f"    {line}" for line in text.splitlines())

    parts = [f"# {run.path.name}", note and verbatim(note), "To repeat it:", verbatim(command)]
    parts += ["It was started in:", verbatim(folder), "Result:", verbatim("\n".join(result) or "not finished")]
    text, path = "\n\n".join(filter(None, parts)) + "\n\n", run.path / "README.md"
    if path.exists() and not _is_unedited(path.read_bytes()):
        log.info(f"README.md may hold notes of yours, so it is kept as {keep_aside(path).name}")
    write_text(path, text + _checksum_line(text.encode(errors="surrogateescape")))


def _checksum_line(content: bytes) -> str:
    return f"<!-- {zlib.crc32(content):08x} -->\n"


def _is_unedited(content: bytes) -> bool:
    text = content.rpartition(b"<!--")[0]
    return content == text + _checksum_line(text).encode()


@cache
def installed_packages() -> dict[str, str]:
    entries = (distribution.metadata for distribution in metadata.distributions())
    return dict(sorted({(entry["Name"] or "", entry["Version"]) for entry in entries}))


def _git(*arguments: str) -> str:
    with suppress(OSError):  # no git
        done = subprocess.run(["git", *arguments], cwd=PACKAGE, capture_output=True, encoding="utf-8", errors="replace")
        return "" if done.returncode else done.stdout
    return ""
