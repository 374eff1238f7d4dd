"""What labelling tools export: COCO's JSON, CVAT's XML and Label Studio's JSON, as a record for each image."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..containers.class_names import distinct_names
from ..errors import UserError, some
from ..system.console import log

Records = list[dict[str, Any]]


def coco_rows(path: Path, document: dict[str, Any]) -> Records:
    """An image's labels are the categories of its annotations. Its other fields become columns."""
    try:
        names = coco_categories(path, document)
        used = {annotation["category_id"] for annotation in document.get("annotations", [])}
        names = distinct_names({number: names[number] for number in used})  # Roboflow adds an unused twin of one
        labels: dict[Any, set[str]] = defaultdict(set)
        for annotation in document.get("annotations", []):
            labels[annotation["image_id"]].add(names[annotation["category_id"]])
        rows = [{"file_name": image["file_name"]} | image for image in document["images"]]
        ids = [row.pop("id") for row in rows]
        if len(set(ids)) < len(ids) or not labels.keys() <= set(ids):
            raise UserError(f"In {path}, two images share an id, or an annotation's image_id is no image's. Mend that.")
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is not in COCO's form: {error} is missing. Images need id and file_name, categories id and name, "
            "and annotations image_id and category_id."
        ) from error
    if any(annotation.get("bbox") for annotation in document.get("annotations", [])):
        log.warning(
            f"The boxes of {path.name} label whole pictures. To train or score on each box, set data.boxes=true."
        )
    return _with_labels(rows, [labels.get(image_id, set()) for image_id in ids])


def coco_categories(path: Path, document: dict[str, Any]) -> dict[Any, str]:
    categories = [(category["id"], str(category["name"])) for category in document.get("categories", [])]
    names = dict(categories)
    if twice := [f"{number} is {name} and {names[number]}" for number, name in categories if name != names[number]]:
        raise UserError(f"In {path}, categories share an id: {some(twice, 3)}. Give each an id of its own.")
    return names


def cvat_rows(path: Path, content: bytes) -> Records:
    """From "CVAT for images". An image's labels are its tags, and a project's subsets become a column."""
    try:
        images = ElementTree.fromstring(content).findall("image")
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not whole XML ({error}). Export it again.") from error
    tags = [{tag.get("label", "") for tag in image.findall("tag")} for image in images]
    if not any(tags):
        raise UserError(f"{path} has no <image> with a <tag>. Of XML, only the tags of 'CVAT for images' are read.")
    rows: Records = [{"name": image.get("name")} for image in images]
    if len({image.get("subset") or "default" for image in images}) > 1:
        for row, image in zip(rows, images, strict=True):  # "default" is that of a task which was given none
            row["subset"] = "train" if (subset := image.get("subset") or "default") == "default" else subset
    return _with_labels(rows, tags)


def label_studio_rows(path: Path, tasks: Records) -> Records:
    """Its full export, as its CSV would have it: a row for each annotation, and a column for each question."""
    try:
        return [
            task["data"] | {answer["from_name"]: answer["value"] for answer in annotation["result"]}
            for task in tasks
            for annotation in task["annotations"]
            if not annotation.get("was_cancelled")
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not as Label Studio writes it. Export the project again, as CSV.") from error


def _with_labels(rows: Records, labels: list[set[str]]) -> Records:
    """An image with no label gets an empty cell, so it is never taken as a sign that the task is multi-label."""
    if not any(labels):
        return rows
    return [row | {"label": sorted(own) or None} for row, own in zip(rows, labels, strict=True)]
