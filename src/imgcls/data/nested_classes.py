"""What to say where class folders have folders inside them."""

from ..errors import some
from ..system.console import log
from .samples import Finding, Listing


def describe_nesting(listing: Listing, leaves: dict[str, set[tuple[str, ...]]], depth: int | str) -> None:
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
        if len(places) > 1:
            detail = f"{some(places, 4)} are all read as the class {name!r}. data.class_depth=path keeps them apart."
            listing.findings.append(Finding("shared_class_name", detail))
