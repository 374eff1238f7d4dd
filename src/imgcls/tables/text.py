"""Tables of separated text, such as CSV, and the limit on the size of any table."""

import csv
import io
from collections import Counter
from pathlib import Path

import webencodings

from ..containers.paths import children_of, read_bytes, split_at_container
from ..errors import UserError
from ..spec import check_image_limit, check_table_size
from ..system.file_names import is_image_name


def table_bytes(path: Path) -> bytes:
    """The file may lie inside an archive."""
    if split_at_container(path)[1]:
        if path not in children_of(path.parent)[1]:
            raise UserError(f"{path} is not in that archive. Check the path.")
    else:
        check_table_size(path, path.stat().st_size)
    check_table_size(path, len(content := read_bytes(path)))
    return content


def read_text(path: Path, encoding: str) -> str:
    try:
        return webencodings.decode(table_bytes(path), encoding, errors="strict")[0]
    except LookupError as error:
        raise UserError(f"data.encoding={encoding} is not known. Try gbk, shift_jis or windows-1252.") from error
    except UnicodeDecodeError as error:
        if b"\0" in error.object[:1000] and "16" not in encoding:
            raise UserError(
                f"{path} is no text, and no format that is read. Save the table as CSV in UTF-8."
            ) from error
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line}, is not {encoding} text. Save it as CSV in UTF-8, or name its encoding: "
            "data.encoding=gbk, data.encoding=windows-1252."
        ) from error


def text_cells(path: Path, encoding: str) -> list[list[str]]:
    text = read_text(path, encoding)

    check_image_limit(text.count("\n") - 1, path)
    lines = [line for line in text[:100_000].splitlines() if line.strip()]

    def agreeing_rows(separator: str) -> int:
        # csv.Sniffer is misled by a title line, and by decimal commas.
        widths = Counter(map(len, csv.reader(lines, delimiter=separator)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    separator = max(",;\t|", key=agreeing_rows)
    if 2 * sum(_is_spaced_line(line, separator) for line in lines) > len(lines):
        separator = "\x1f"  # the lines stay whole, as any comma in them belongs to a path or a label
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        cells = list(reader)
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Is a quote left open above it?") from error
    # The reader lets an open quote swallow the rest of the file as one cell.
    if cells and cells[-1] and "\n" in cells[-1][-1].strip() and not text.rstrip().endswith('"'):
        raise UserError(f"{path}, row {len(cells)}: a quote is opened and never closed. Close or remove it.")
    return cells


def _is_spaced_line(line: str, separator: str) -> bool:
    """Such as `a.jpg 3`: a file, then a space, and no separator before the next word."""
    words = line.partition(separator)[0].split()
    return any(map(is_image_name, words[:-1]))
