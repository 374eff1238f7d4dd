"""Prints the sizes that docs/architecture.md gives: the three files, and all that a default run imports."""

import sys
import tempfile
from pathlib import Path

import imgcls

PACKAGE = Path(imgcls.__file__).parent


def imported_after_training(*keys: str) -> set[Path]:
    with tempfile.TemporaryDirectory() as folder:
        imgcls.train("debug=fast", f"run_dir={folder}/run", *keys)
    return {Path(module.__file__) for name, module in sys.modules.items() if name.partition(".")[0] == PACKAGE.name}


def lines(*files: Path) -> int:
    return sum(len(file.read_text(encoding="utf-8").splitlines()) for file in files)


if __name__ == "__main__":
    training = imported_after_training("~report")
    report = imported_after_training() - training
    for name in ("commands/train.py", "data/datamodule.py", "models/module.py"):
        print(f"{name}: {lines(PACKAGE / name)}")
    print(f"A default run imports {lines(*training):,} lines in {len(training)} files")
    print(f"Its report imports {lines(*report):,} more")
