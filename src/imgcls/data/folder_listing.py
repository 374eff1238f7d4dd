"""Lists class folders: `root/cat/1.jpg`, or the same below `train/`, `val/` and `test/`."""

import os
import re
from collections import defaultdict
from pathlib import Path

from ..errors import UserError, some
from .finder import find_images, is_clutter
from .samples import SPLIT_SPELLINGS, Finding, Listing, Sample

LAYOUT = "Expected ROOT/CLASS/image.jpg, or ROOT/train/CLASS/image.jpg beside val/ and test/."
_SPLIT_WORD = re.compile(r"(?<![a-zA-Z])((?i:train|test|valid)|(?i:val)(?![a-z]))")


def list_folder(root: Path) -> Listing:
    if not root.is_dir():
        raise UserError(f"{root} is a file, not a folder. Unpack an archive; give a table to data=csv. {LAYOUT}")
    names, findings = find_images(root)
    contents = some(sorted(name for name in os.listdir(root) if not is_clutter(name)))
    listing = Listing([], findings=findings, layout_help=f"{root} holds {contents}. {LAYOUT}")
    paths = [name.split("/") for name in names]
    splits = _split_folders(root, paths)
    depth = 1 if splits else 0
    listing.class_parents = [root / name for name in splits] or [root]

    unlabelled: dict[str, list[str]] = defaultdict(list)
    for name, parts in zip(names, paths, strict=True):
        if len(parts) > depth + 1 and (not splits or parts[0] in splits):
            listing.samples.append(Sample(name, os.path.join(root, name), (parts[depth],), splits.get(parts[0])))
        else:
            unlabelled[parts[0] if len(parts) > 1 else ""].append(name)
    for folder, loose in unlabelled.items():
        advice = f'After training, label them with: imgcls predict checkpoint=RUN input="{root / folder}"'
        detail = f"{len(loose):,} images in {root / folder} are in no class, and are not used ({some(loose, 3)})."
        listing.findings.append(Finding("unlabelled", f"{detail} {advice}"))

    used = {root.joinpath(*folder) for folder in {tuple(parts[: depth + 1]) for parts in paths}}
    for parent in listing.class_parents:
        for child in sorted(parent.iterdir()):
            if child not in used and child.is_dir() and not is_clutter(child.name):
                listing.findings.append(Finding("empty_class", f"The class folder {child} has no images."))
    return listing


def _split_folders(root: Path, paths: list[list[str]]) -> dict[str, str]:
    """The root's folders that are splits; none where it holds classes, one of which may be "train"."""
    children = {parts[0] for parts in paths if len(parts) > 1}
    nested: dict[str, set[str]] = defaultdict(set)
    for parts in paths:
        if len(parts) > 2:
            nested[parts[0]].add(parts[1])
    splits = {name: SPLIT_SPELLINGS[name.lower()] for name in sorted(children) if name.lower() in SPLIT_SPELLINGS}

    if splits.keys() == children or any(splits.get(name) == "train" for name in nested):
        if len(set(splits.values())) < len(splits):
            raise UserError(f"{root} has two folders for one split, among {some(splits)}. Merge or rename them.")
        return splits
    if held_out := [name for name, split in splits.items() if split != "train"]:
        raise UserError(
            f"{root} has {some(held_out)} beside {some(sorted(children - set(held_out)))}: is it a class or a "
            f"split? Move the classes into train/, or rename it. {LAYOUT}"
        )
    # Such as training_set/ and test_set/, which would train as two classes.
    likely = [name for name in nested if _SPLIT_WORD.search(name)]
    if 2 * len(likely) > len(children) > 1:
        raise UserError(
            f"{root} has {some(likely)}, which look like splits. Name them train, val and test, each with the class "
            f"folders right below it. If they are classes, rename them. {LAYOUT}"
        )
    for name, inner in nested.items():
        if len(children) == 1 or all(folder.lower() in SPLIT_SPELLINGS for folder in inner):
            raise UserError(
                f"{root} looks one level too high: {name}/ holds {some(sorted(inner))}. "
                f'Try data.root="{root / name}". {LAYOUT}'
            )
    return {}
