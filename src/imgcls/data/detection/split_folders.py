"""Tells the folders of splits from those of classes, and refuses folders that are neither."""

import re
from collections import defaultdict
from pathlib import Path

from ...containers.paths import children_of
from ...errors import UserError, some
from ..samples import PART_NAME, SPLIT_SPELLINGS, split_in_name
from .layout_advice import advise_on_folder
from .masks import MASK_FOLDERS, PICTURE_FOLDERS

LAYOUT = "Expected ROOT/CLASS/image.jpg, or ROOT/train/CLASS/image.jpg beside val/ and test/."


def find_splits(root: Path, names: list[str], class_depth: int | str) -> dict[str, str]:
    """The root's folders that are splits; none where it holds classes, one of which may be "train"."""
    children = {name.partition("/")[0] for name in names if "/" in name}
    nested: dict[str, set[str]] = defaultdict(set)
    for name in names:
        if len(parts := name.split("/")) > 2:
            nested[parts[0]].add(parts[1])
    splits = {name: SPLIT_SPELLINGS[name.lower()] for name in sorted(children) if name.lower() in SPLIT_SPELLINGS}

    if splits.keys() == children or any(splits.get(name) == "train" for name in nested):
        if len(set(splits.values())) < len(splits):
            raise UserError(f"{root} has two folders for one split, among {some(splits)}. Merge or rename them.")
        return splits
    if (
        len(nested) > 1
        and all(map(PART_NAME.search, children))
        and len(set.intersection(*nested.values()) - SPLIT_SPELLINGS.keys()) > 1
    ):
        return {}  # folds or parts, which each hold the class folders
    if problem := _why_no_classes(root, children, nested, splits) or _why_too_high(root, children, nested, class_depth):
        raise _refusal(root, names, problem)
    return {}


def evident_class_depth(root: Path, names: list[str], splits: dict[str, str]) -> int:
    """`data.class_depth=auto`. The top folders are the classes, unless the same folders recur in each of them."""
    inner: dict[str, set[str]] = defaultdict(set)
    for name in names:
        parts = name.split("/")
        if (not splits or parts.pop(0) in splits) and len(parts) > 2 and parts[1].lower() not in PICTURE_FOLDERS:
            inner[parts[0]].add(parts[1])
    are_initials = all(
        len(top) == 1 and re.match(rf"{re.escape(top)}[a-z]{{2}}", name) for top in inner for name in inner[top]
    )
    if len(inner) > 1 and are_initials:
        raise UserError(
            f"In {root}, the folders seem to be filed under their first letters, as in a/abbey. If so, set "
            "data.class_depth=path. If the letters are the classes, set data.class_depth=1."
        )
    shared = set.intersection(*inner.values()) if len(inner) > 1 else set()
    if len(shared) < 2:
        return 1
    if all(map(PART_NAME.search, inner)):
        return 2
    raise UserError(
        f"In {root}, each of {some(sorted(inner), 4)} holds {some(sorted(shared), 4)}, so either could be the classes. "
        "For the outer folders set data.class_depth=1, and for the inner ones data.class_depth=2."
    )


def refuse_annotations(root: Path, names: list[str]) -> None:
    """The masks beside a folder of photos are images too, and must not be trained on."""
    children = {name.partition("/")[0].lower() for name in names if "/" in name}
    if children & PICTURE_FOLDERS and (others := children - PICTURE_FOLDERS) and others <= MASK_FOLDERS:
        raise _refusal(root, names, f"{root} holds {some(sorted(children))}, which are no classes.")


def _why_no_classes(root: Path, children: set[str], nested: dict[str, set[str]], splits: dict[str, str]) -> str:
    if likely := _named_like_splits(children, set(nested)):
        return (
            f"{root} has {some(likely)}, which look like splits and not like classes. Name them train, val and test, "
            "each with the class folders right below it. If they are classes, rename them."
        )
    if held_out := [name for name, split in splits.items() if split != "train"]:
        return (
            f"{root} has {some(held_out)} beside {some(sorted(children - set(held_out)))}: is it a class or a split? "
            "Move the classes into train/, or rename it."
        )
    if (
        len(children) > 1
        and all(map(PART_NAME.search, children))
        and any(file.suffix in (".csv", ".tsv") for file in children_of(root)[1])
    ):
        return (
            f"{root} has a table beside {some(sorted(children))}, which look like the parts of a download and not "
            "like classes. If they are classes, move the table elsewhere."
        )
    return ""


def _why_too_high(root: Path, children: set[str], nested: dict[str, set[str]], class_depth: int | str) -> str:
    with_splits = [name for name, inner in nested.items() if all(each.lower() in SPLIT_SPELLINGS for each in inner)]
    if len(with_splits) > 1:
        name = with_splits[0]
        return (
            f"In {root}, each of {some(with_splits)} holds splits: {name}/ has {some(sorted(nested[name]))}. If they "
            f"are classes, the split must come first, as in train/{name}/. If they are data sets, name one in data.root."
        )
    for name, inner in nested.items():
        if (len(children) == 1 and class_depth in (1, "auto")) or name in with_splits:
            return f"{root} looks one level too high for data.root: {name}/ holds {some(sorted(inner))}."
    return ""


def _named_like_splits(children: set[str], nested: set[str]) -> list[str]:
    """Such as train/ and test1/. The classes "train" and "bus", or "test_tube" among many others, are none."""
    likely = {name: split for name in sorted(children) if (split := split_in_name(name))}
    kinds = set(likely.values())
    trains_and_holds_out = "train" in kinds and len(kinds) > 1 and 2 * len(likely) >= len(children)
    are_numbered = len(children) > 1 and len({name.rstrip("0123456789") for name in children}) == 1
    hold_classes = 2 * len(nested & likely.keys()) > len(children) > 1
    return list(likely) if trains_and_holds_out or are_numbered or hold_classes else []


def _refusal(root: Path, names: list[str], problem: str) -> UserError:
    return UserError(f"{problem} {LAYOUT}{advise_on_folder(root, names)}")
