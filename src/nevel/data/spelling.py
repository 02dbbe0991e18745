"""File names as Windows and macOS treat them: which ones match, and which they add themselves."""

import functools
import os
import unicodedata
from pathlib import Path


def is_litter(name: str) -> bool:
    """Whether the system or an archiver put it there, and not a person."""
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def as_on_disk(path: Path) -> Path:
    """`path`, with each part that is missing replaced by its only look-alike, if it has one.

    Names look alike if they differ only in case, or in how accents and voicing marks are stored.
    """
    if os.path.exists(path) or path.parent == path:
        return path
    folder = as_on_disk(path.parent)
    try:
        alike = _names(folder.absolute(), folder.stat().st_mtime_ns).get(_folded(path.name), [])
    except OSError:
        return path
    found = folder / (alike[0] if len(alike) == 1 else path.name)
    return found if os.path.exists(found) else path


@functools.lru_cache(maxsize=1024)
def _names(folder: Path, changed_at: int) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name in os.listdir(folder):
        names.setdefault(_folded(name), []).append(name)
    return names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
