"""`imgcls cache`."""

import time
from pathlib import Path

from omegaconf import DictConfig

from ..config.values import require_bool
from ..data.store.entries import ABOUT, CacheEntry, list_entries, size_limit
from ..system.cache_folders import own_cache_folder
from ..system.console import as_table, say


def run(cfg: DictConfig) -> Path:
    if require_bool(cfg, "clear"):
        freed = sum(size for _, size, entry in list_entries() if entry.remove_unless_in_use())
        say(f"Removed {freed / 1e6:,.1f} MB. Anything below is in use by a run.")
    entries = [(last_used, size, entry) for last_used, size, entry in list_entries() if size]
    for line in as_table([_describe(*each) for each in entries]):
        say(line)
    total = sum(size for _, size, _ in entries)
    say(f"{own_cache_folder()} holds {total / 1e6:,.1f} MB. Its limit is {size_limit() / 1e9:g} GB (IMGCLS_CACHE_GB).")
    return own_cache_folder()


def _describe(last_used: float, size: int, entry: CacheEntry) -> dict[str, str]:
    about = entry.folder / ABOUT
    return {
        "last used": time.strftime("%Y-%m-%d %H:%M", time.localtime(last_used)),
        "MB": f"{size / 1e6:,.1f}",
        "kind": entry.folder.parent.name,
        "content": about.read_text("utf-8", errors="replace") if about.exists() else "",
    }
