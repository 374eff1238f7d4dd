"""Lists class folders: `root/cat/1.jpg`, or the same below `train/`, `val/` and `test/`."""

import os
import re
from collections import defaultdict
from pathlib import Path

from natsort import natsorted

from ...containers.paths import children_of, is_folder
from ...errors import UserError, some
from ...system.console import log
from ...system.file_names import why_not_read
from ..detection.layout_advice import advise_on_folder, refuse_listed_splits
from ..detection.masks import without_masks
from ..detection.split_folders import LAYOUT, evident_class_depth, find_splits, refuse_annotations
from ..finder import find_images, packed_folder
from ..samples import PART_NAME, SPLIT_SPELLINGS, Finding, Listing, Sample, split_in_name
from .name_labels import label_by_name

_MAY_BE_NO_CLASS = re.compile(r"image|img|part|batch|fold|shard", re.IGNORECASE)
_NO_CLASS = {"-1", "unknown", "unlabeled", "unlabelled", "test", "images"}  # as the one folder in test/


def list_folder(root: Path, class_depth: int | str = "auto", label_pattern: str | None = None) -> Listing:
    """`root` may be an archive, or lie inside one."""
    if not is_folder(root):
        raise UserError(
            why_not_read(str(root)) or f"{root} is no folder and no archive. Give a table to data=csv. {LAYOUT}"
        )
    root = packed_folder(root)
    names, findings = find_images(root)
    contents = some(sorted(path.name for paths in children_of(root) for path in paths))
    listing = Listing([], findings=findings, layout_help=f"{root} holds {contents}. {LAYOUT}")

    refuse_annotations(root, names)
    names, masks = without_masks(root, names)
    listing.findings += masks
    is_plain = label_pattern or _has_only_class_folders(names)
    splits = {} if is_plain else find_splits(root, names, class_depth)
    guesses = class_depth == "auto"
    if label_pattern:
        label_by_name(listing, root, names, label_pattern)
    else:
        depth = evident_class_depth(root, names, splits) if guesses else class_depth
        _label_by_folder(listing, root, names, splits, depth)
        if guesses:
            _keep_own_folds(listing)
            refuse_listed_splits(root, splits, listing)

    if len(listing.samples) < len(names):
        _report_unused(listing, root, names)
    if len({sample.labels for sample in listing.samples if sample.split in (None, "train")}) < 2:
        listing.layout_help += advise_on_folder(root, names)
    return listing


def class_folder_names(root: Path) -> set[str]:
    """The names of the root's folders, or of theirs where they are splits."""
    splits = [folder for folder in children_of(root)[0] if folder.name.lower() in SPLIT_SPELLINGS]
    return {folder.name for parent in splits or [root] for folder in children_of(parent)[0]}


def _keep_own_folds(listing: Listing) -> None:
    """Folders such as fold_0, which each hold the class folders."""
    tops = {sample.id.partition("/")[0] for sample in listing.samples}
    if listing.decisions.get("class_depth") == 2 and all(re.fullmatch(r"(?i)fold[ _-]?\d+", top) for top in tops):
        numbers = {top: number for number, top in enumerate(natsorted(tops))}
        for sample in listing.samples:
            sample.fold = numbers[sample.id.partition("/")[0]]
        log.info(f"{some(numbers)} are your folds. data.fold says which one validates, and is 0 unless you set it")


def _has_only_class_folders(names: list[str]) -> bool:
    """Whether every image is CLASS/image.jpg, in a folder whose name suggests nothing else."""
    folders = {name.rpartition("/")[0] for name in names}
    return not any("/" in name or split_in_name(name) or _MAY_BE_NO_CLASS.search(name) for name in folders)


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
        _describe_nesting(listing, leaves, depth)
    used_folders = {root.joinpath(*parts) for parts in used}
    for parent in listing.class_parents:
        for child in children_of(parent)[0]:
            if child not in used_folders:
                listing.findings.append(Finding("empty_class", f"The class folder {child} has no images."))


def _describe_nesting(listing: Listing, leaves: dict[str, set[tuple[str, ...]]], depth: int | str) -> None:
    """`leaves` has, for each class, its folders that hold images."""
    every_leaf = sorted("/".join(folders) for each in leaves.values() for folders in each)
    if depth == 1:
        if len(every_leaf) > len(leaves):
            detail = (
                f"The {len(leaves):,} top folders are the classes, but the images lie in {len(every_leaf):,} folders "
                f"({some(every_leaf, 4)}). If those are the classes, set data.class_depth=leaf."
            )
            listing.findings.append(Finding("nested_classes", detail))
        return

    listing.decisions["class_depth"] = depth
    log.info(f"data.class_depth={depth} gives {len(leaves):,} classes")
    for name, each in leaves.items():
        places = sorted({"/".join(folders[:depth] if isinstance(depth, int) else folders) for folders in each})
        if len(places) > 1 and not all(PART_NAME.search(place.partition("/")[0]) for place in places):
            detail = f"{some(places, 4)} are all read as the class {name!r}. data.class_depth=path keeps them apart."
            listing.findings.append(Finding("shared_class_name", detail))


def _report_unused(listing: Listing, root: Path, names: list[str]) -> None:
    listed = {sample.id for sample in listing.samples}
    if not listed:
        listing.layout_help = f"None of the {len(names):,} images is in a class folder. {listing.layout_help}"
        return
    unlabelled: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if name not in listed:
            unlabelled[name.partition("/")[0] if "/" in name else ""].append(name)
    for folder, loose in unlabelled.items():
        advice = f'After training, label them with: imgcls predict checkpoint=RUN input="{root / folder}"'
        detail = f"{len(loose):,} images in {root / folder} are in no class, and are not used ({some(loose, 3)})."
        listing.findings.append(Finding("unlabelled", f"{detail} {advice}"))
