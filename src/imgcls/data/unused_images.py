"""What to say of the images below `data.root` that are in no class."""

from collections import defaultdict
from pathlib import Path

from ..errors import some
from .samples import Finding, Listing


def report_unused(listing: Listing, root: Path, names: list[str]) -> None:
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
