"""Zip archives."""

import re
import zipfile
from pathlib import Path

from ..errors import UserError
from ..system.file_names import is_image_name
from .container import Listed, check_index, member_name

_TEACHABLE_MACHINE = re.compile(r"(.+)-!-\d+\.\w+")  # its project file is a zip, with names such as cat-!-0.jpg


class Zip:
    """A zip of any layout that is read as a folder."""

    def __init__(self, path: Path) -> None:
        try:
            self.archive = zipfile.ZipFile(path, metadata_encoding="utf-8")
        except (zipfile.BadZipFile, NotImplementedError) as error:
            raise UserError(f"{path} is not a whole zip archive ({error}). Fetch it again.") from error
        except UnicodeDecodeError as error:
            raise UserError(f"The names in {path} are not in UTF-8. Unpack it, and name the folder.") from error
        files = [entry for entry in self.archive.infolist() if not entry.filename.endswith(("/", "\\"))]
        if any(entry.flag_bits & 1 for entry in files):
            raise UserError(f"{path} needs a password. Unpack it, and name the folder.")
        self.names = [member_name(entry.filename) for entry in files]
        check_index(path, self.names, [entry.file_size for entry in files])
        self.entries = dict(zip(self.names, files, strict=True))

    def read(self, name: str) -> bytes:
        return self.archive.read(self.entries[name])

    def table(self) -> Listed | None:
        images = [name for name in self.names if is_image_name(name)]
        labels = [found[1] for name in images if (found := _TEACHABLE_MACHINE.fullmatch(name))]
        is_project = "manifest.json" in self.entries and len(labels) == len(images) > 0
        return (images, {"label": labels}) if is_project else None
