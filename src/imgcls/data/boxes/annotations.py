"""`data.boxes=true`: a COCO file, or a folder of Pascal VOC files, as a table of boxes."""

import json
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

from ...containers.class_names import distinct_names
from ...containers.paths import is_folder
from ...errors import UserError, some
from ...system.console import log
from ...system.file_names import is_image_name
from ...tables.exports import coco_categories
from ...tables.formats import record_cells
from ...tables.reader import Table
from ...tables.text import read_text, table_bytes
from ..detection.id_finder import ImageFinder
from ..detection.sources import TableSource
from ..finder import walk_files
from ..samples import SPLIT_SPELLINGS
from .rows import STATED_SIZE

ID, CORNERS = "file_name", ["xmin", "ymin", "xmax", "ymax"]
Record = dict[str, Any]


def annotation_source(path: Path, images: Path | None, split: str | None, encoding: str) -> TableSource:
    if is_folder(path):
        images = images or (path.parent if path.name.lower() == "annotations" else path)
        records, places = _voc_boxes(path, ImageFinder(images))
    elif path.suffix.lower() == ".json":
        records, places = _coco_boxes(path, encoding)
    else:
        raise UserError(
            f"data.boxes=true takes a COCO file or a folder of Pascal VOC files, and {path} is neither. For a table, "
            "name its columns in its place: data.box_columns=[xmin,ymin,xmax,ymax]."
        )
    header, *rows = record_cells(records)
    rows = [[cell.strip() for cell in row] for row in rows]
    table = Table(path, header, rows, list(range(len(rows))), [], places=places)
    return TableSource(table, images or path.parent, split)


def _coco_boxes(path: Path, encoding: str) -> tuple[list[Record], list[str]]:
    """An image's other fields become columns, as they may name its patient or its split."""
    records, places = [], []
    try:
        document = json.loads(read_text(path, encoding))
        images = {image["id"]: image for image in document["images"]}
        if len(images) < len(document["images"]):
            raise UserError(f"In {path}, two images share an id. Give each an id of its own.")
        boxes = [each for each in document["annotations"] if not each.get("iscrowd")]
        names = coco_categories(path, document)
        names = distinct_names({box["category_id"]: names[box["category_id"]] for box in boxes})
        for number, box in enumerate(boxes, 1):
            image, (left, top, width, height) = images[box["image_id"]], map(float, box["bbox"])
            record = {title: value for title, value in image.items() if title not in ("id", "width", "height")}
            record |= {ID: image[ID], "label": names[box["category_id"]]}
            record |= dict(zip(CORNERS, (left, top, left + width, top + height), strict=True))
            records.append(record | {STATED_SIZE: _size(image.get("width"), image.get("height"))})
            places.append(f"{path.name}, annotation {box.get('id', number)}")
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(
            f"{path} is not in COCO's form ({error!r}). Images need id and file_name, categories id and name, and "
            "annotations an image_id and a category_id that exist, and a bbox of four numbers."
        ) from error
    if crowds := len(document["annotations"]) - len(boxes):
        log.info(f"{path.name}: {crowds:,} boxes are marked as crowds, and are left out")
    if not records:
        raise UserError(f"{path} has no boxes.")
    return records, places


def _voc_boxes(folder: Path, finder: ImageFinder) -> tuple[list[Record], list[str]]:
    records, places, files = [], [], walk_files(folder)
    listed = _listed_splits(folder.parent if folder.name.lower() == "annotations" else folder)
    for name in map(PurePosixPath, (name for name in files if name.lower().endswith(".xml"))):
        try:
            root = ElementTree.fromstring(table_bytes(folder / name))
        except ElementTree.ParseError as error:
            raise UserError(f"{folder / name} is not whole XML ({error}). Export it again.") from error
        # The name inside is often that of the picture before it was renamed, so the file's own name comes first.
        own = name.with_suffix("")
        choices = [own.as_posix(), "/".join(own.parts[1:]), name.stem, root.findtext("filename", "").strip()]
        found = next(filter(None, map(finder.matches, filter(None, choices))), [])
        picture = {ID: found[0] if len(found) == 1 else name.stem}
        picture[STATED_SIZE] = _size(root.findtext("size/width"), root.findtext("size/height"))
        folders = (*name.parent.parts, *PurePosixPath(picture[ID]).parent.parts)
        named = (SPLIT_SPELLINGS.get(each.lower()) for each in folders)
        picture["split"] = listed.get(name.stem) or next(filter(None, named), "train")
        for number, each in enumerate(root.findall("object"), 1):
            corners = {title: each.findtext(f"bndbox/{title}") for title in CORNERS}
            records.append(picture | {"label": each.findtext("name"), **corners})
            places.append(f"{name.name}, object {number}")
    if not records:
        raise UserError(
            f"{folder} has no Pascal VOC file with an <object>. It holds {some(files, 4)}. Give a COCO file to "
            "data=csv, as data.table."
        )
    if listed and not listed.keys() & {PurePosixPath(name).stem for name in files}:
        raise UserError(f"ImageSets/Main lists {some(listed, 3)}, and {folder} has no XML file of any such name.")
    if all(record["split"] == "train" for record in records):
        records = [{title: cell for title, cell in record.items() if title != "split"} for record in records]
    return records, places


def _listed_splits(root: Path) -> dict[str, str]:
    """By the pictures' names, from ImageSets/Main/val.txt and test.txt."""
    lists = [name for name in walk_files(root) if PurePosixPath(name).match("ImageSets/Main/*.txt")]
    splits = {name: SPLIT_SPELLINGS.get(PurePosixPath(name).stem.lower()) for name in lists}
    held_out = [(name, split) for split in ("val", "test") for name in lists if splits[name] == split]
    lines = [(line, split) for name, split in held_out for line in read_text(root / name, "utf-8").splitlines()]
    paths = [(PureWindowsPath(line.strip()), split) for line, split in lines if line.strip()]  # it takes both slashes
    return {path.stem if is_image_name(path.name) else path.name: split for path, split in paths}


def _size(width: object, height: object) -> str:
    """Some tools write 0 where they do not know it."""
    sides = [str(side).strip().removesuffix(".0") for side in (width, height)]
    return "×".join(sides) if all(side.isdecimal() and int(side) for side in sides) else ""
