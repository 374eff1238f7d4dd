"""Zip archives."""

import zipfile
from pathlib import Path

from ..errors import UserError
from .container import check_index, member_name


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

    def table(self) -> None:
        return None
