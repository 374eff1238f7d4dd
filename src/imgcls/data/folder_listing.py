"""Lists class folders: `root/cat/1.jpg`, or the same below `train/`, `val/` and `test/`."""

import os
from collections import defaultdict
from pathlib import Path

from ..errors import UserError, some
from .finder import find_images, is_clutter
from .samples import SPLIT_SPELLINGS, Finding, Listing, Sample, split_in_name

LAYOUT = "Expected ROOT/CLASS/image.jpg, or ROOT/train/CLASS/image.jpg beside val/ and test/."
_PICTURE_FOLDERS = {"images", "imgs", "jpegimages"}
_ANNOTATION_FOLDERS = {"annotations", "labels", "masks", "segmentations", "segmentationclass", "segmentationobject"}
_NO_CLASS = {"-1", "unknown", "unlabeled", "unlabelled", "test", "images"}  # as the one folder in test/


def list_folder(root: Path, class_depth: int | str = 1, label_pattern: str | None = None) -> Listing:
    if not root.is_dir():
        raise UserError(f"{root} is a file, not a folder. Unpack an archive; give a table to data=csv. {LAYOUT}")
    names, findings = find_images(root)
    contents = some(sorted(name for name in os.listdir(root) if not is_clutter(name)))
    listing = Listing([], findings=findings, layout_help=f"{root} holds {contents}. {LAYOUT}")
    paths = [name.split("/") for name in names]
    children = {parts[0].lower() for parts in paths if len(parts) > 1}
    if (
        children & _PICTURE_FOLDERS
        and children - _PICTURE_FOLDERS
        and children <= _PICTURE_FOLDERS | _ANNOTATION_FOLDERS
    ):
        raise _refusal(root, names, f"{root} holds {contents}, which are no classes.")

    if label_pattern:
        from .name_labels import label_by_name

        label_by_name(listing, root, names, label_pattern)
    else:
        _label_by_folder(listing, root, names, _split_folders(root, names, class_depth), class_depth)
    _report_unused(listing, root, names)
    if len({sample.labels for sample in listing.samples if sample.split in (None, "train")}) < 2:
        from .layout_advice import advise_on_folder

        listing.layout_help += advise_on_folder(root, names)
    return listing


def class_folder_names(root: Path) -> set[str]:
    """The names of the root's folders, or of theirs where they are splits."""
    splits = [folder for folder in root.glob("*/") if folder.name.lower() in SPLIT_SPELLINGS]
    return {folder.name for parent in splits or [root] for folder in parent.glob("*/") if not is_clutter(folder.name)}


def _label_by_folder(listing: Listing, root: Path, names: list[str], splits: dict[str, str], depth: int | str) -> None:
    listing.class_parents = [root / name for name in splits] or [root]
    leaves: dict[str, set[tuple[str, ...]]] = defaultdict(set)  # each class's folders that hold images
    used = set()
    for name in names:
        *folders, _ = name.split("/")
        split = splits.get(folders.pop(0)) if splits and folders else None
        used.add(tuple(name.split("/")[: 2 if splits else 1]))
        if (split or not splits) and len(folders) >= (depth if isinstance(depth, int) else 1):
            label = (
                folders[depth - 1] if isinstance(depth, int) else folders[-1] if depth == "leaf" else "/".join(folders)
            )
            listing.samples.append(Sample(name, os.path.join(root, name), (label,), split))
            leaves[label].add(tuple(folders))

    tested = {sample.labels[0] for sample in listing.samples if sample.split == "test"}
    trained = {sample.labels[0] for sample in listing.samples if sample.split != "test"}
    if len(tested) == 1 and trained and not tested <= trained and min(tested).lower() in _NO_CLASS:
        listing.samples = [sample for sample in listing.samples if sample.split != "test"]
    if depth != 1 or any(len(folders) > 1 for each in leaves.values() for folders in each):
        from .nested_classes import describe_nesting

        describe_nesting(listing, leaves, depth)
    used_folders = {root.joinpath(*parts) for parts in used}
    for parent in listing.class_parents:
        for child in sorted(parent.iterdir()):
            if child not in used_folders and child.is_dir() and not is_clutter(child.name):
                listing.findings.append(Finding("empty_class", f"The class folder {child} has no images."))


def _report_unused(listing: Listing, root: Path, names: list[str]) -> None:
    listed = {sample.id for sample in listing.samples}
    unlabelled: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if name not in listed:
            unlabelled[name.partition("/")[0] if "/" in name else ""].append(name)
    for folder, loose in unlabelled.items():
        advice = f'After training, label them with: imgcls predict checkpoint=RUN input="{root / folder}"'
        detail = f"{len(loose):,} images in {root / folder} are in no class, and are not used ({some(loose, 3)})."
        listing.findings.append(Finding("unlabelled", f"{detail} {advice}" if listed else detail))


def _split_folders(root: Path, names: list[str], class_depth: int | str) -> dict[str, str]:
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
    if likely := _named_like_splits(children, set(nested)):
        problem = f"{root} has {some(likely)}, which look like splits and not like classes."
        fix = "Name them train, val and test, each with the class folders right below it. If they are classes, rename them."
        raise _refusal(root, names, f"{problem} {fix}")
    if held_out := [name for name, split in splits.items() if split != "train"]:
        problem = (
            f"{root} has {some(held_out)} beside {some(sorted(children - set(held_out)))}: is it a class or a split?"
        )
        raise _refusal(root, names, f"{problem} Move the classes into train/, or rename it.")
    for name, inner in nested.items():
        if (len(children) == 1 and class_depth == 1) or all(folder.lower() in SPLIT_SPELLINGS for folder in inner):
            problem = f"{root} looks one level too high: {name}/ holds {some(sorted(inner))}."
            raise _refusal(root, names, f'{problem} Try data.root="{root / name}".')
    return {}


def _named_like_splits(children: set[str], nested: set[str]) -> list[str]:
    """Such as train/ and test1/. The classes "train" and "bus", or "test_tube" among many others, are none."""
    likely = {name: split for name in sorted(children) if (split := split_in_name(name))}
    kinds = set(likely.values())
    trains_and_holds_out = "train" in kinds and len(kinds) > 1 and 2 * len(likely) >= len(children)
    are_parts = len(children) > 1 and len({name.rstrip("0123456789") for name in children}) == 1
    hold_classes = 2 * len(nested & likely.keys()) > len(children) > 1
    return list(likely) if trains_and_holds_out or are_parts or hold_classes else []


def _refusal(root: Path, names: list[str], problem: str) -> UserError:
    from .layout_advice import advise_on_folder

    return UserError(f"{problem} {LAYOUT}{advise_on_folder(root, names)}")
