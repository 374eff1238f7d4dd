"""Lists with spaces between their columns, such as `images/a.jpg 3`."""

from ...system.file_names import is_image_name
from ...tables.reader import Table, make_table
from .id_finder import ImageFinder

_MOST_WORDS_IN_A_PATH = 12


def split_on_spaces(table: Table, finder: ImageFinder) -> Table:
    """`table` has one column, which holds whole lines. A path or a label may have spaces of its own."""
    whole = table.without_header()
    rows = {number: _split(line, finder) for number, (line,) in zip(whole.numbers, whole.rows, strict=True)}
    rows = {number: row for number, row in rows.items() if not row[0].startswith("#") or finder.matches(row[0])}
    listed = [number for number, row in rows.items() if any(_is_file(cell, finder) for cell in row)]
    if not listed:
        return table
    if len(listed) > 1 and rows[listed[0]] == [str(len(listed) - 1)]:
        del listed[0]  # the count of the rows, although 202599 is also the last image of CelebA

    # Where the rows differ in length, all that is beside the file is one cell: `golden retriever`, or `[1, 5]`.
    has_lists = all(rows[number][-1].endswith("]") for number in listed)
    if has_lists or len({len(rows[number]) for number in listed} - {1}) > 1:
        rows = {number: _as_two_cells(row) for number, row in rows.items()}
    # Of the lines above the first file, only one that is as wide as the rows can be their header.
    width = max(len(rows[number]) for number in listed)
    if width > 2 and len(above := rows.get(listed[0] - 1, [])) == width - 1:
        above.insert(0, "image")  # CelebA and R name every column but that of the ids
    return make_table(table.path, {n: row for n, row in rows.items() if n >= listed[0] or len(row) == width})


def _split(line: str, finder: ImageFinder) -> list[str]:
    """The words of the line, where those that make up the file's path stay together."""
    words = line.split()
    if is_image_name(line) and not finder.matches(line):  # the labels come first
        starts = range(1, min(len(words), _MOST_WORDS_IN_A_PATH))
        start = next((at for at in starts if finder.matches(" ".join(words[at:]))), len(words) - 1)
        return [*words[:start], line.split(maxsplit=start)[-1]]
    for count in range(min(len(words), _MOST_WORDS_IN_A_PATH), 1, -1):
        path = line.rsplit(maxsplit=len(words) - count)[0]
        if _is_file(path, finder):
            return [path, *words[count:]]
    return words


def _is_file(cell: str, finder: ImageFinder) -> bool:
    return is_image_name(cell) or bool(finder.matches(cell))


def _as_two_cells(row: list[str]) -> list[str]:
    if len(row) > 1 and is_image_name(row[-1]):
        return [" ".join(row[:-1]), row[-1]]
    return [row[0], " ".join(row[1:])]
