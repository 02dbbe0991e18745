"""Whether a cache folder still matches the dataset that it was made from.

Times say nothing here, for copying changes them, and to read the files again would cost what the
cache is meant to save. So the CSV file is compared by its lines, and the others by their sizes.
"""

import codecs
import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from nevel.base.logger import logger
from nevel.data.errors import DataError
from nevel.data.locations import beside

ORIGINAL = "original.csv"
SOURCE, SIZES = "source.json", "sizes.json"
"""Ours alone: where the CSV file was, seen from the folder, and the size of each file it names."""


def records(folder: Path, dataset: Path, names: Iterable[str]) -> dict[str, bytes]:
    """What `is_stale` needs besides the copy of the CSV file, whose cells have these names."""
    sizes = {name: size for name in names if (size := _size(dataset, name)) is not None}
    found: dict[str, object] = {SIZES: sizes} if sizes else {}
    with contextlib.suppress(ValueError):  # on Windows, no path leads to another drive
        found[SOURCE] = Path(os.path.relpath(dataset.resolve(), folder.resolve())).as_posix()
    return {name: json.dumps(content).encode() for name, content in found.items()}


def is_stale(folder: str | os.PathLike[str], dataset: str | os.PathLike[str] | None = None) -> bool:
    """Whether a cache's CSV file, or a file that it names, has changed. If so, it warns.

    By default that CSV file is the one that we made the cache from, or else the folder's namesake.
    Only local files are compared, and one that is gone outdates nothing.
    """
    if not Path(folder, ORIGINAL).is_file():
        return False
    current = Path(dataset) if dataset else _source_of(Path(folder).resolve())
    changed = _first_changed(Path(folder), current) if os.path.isfile(current) else None
    if changed:
        logger.warning(
            "The cache %s no longer matches %s. Make it again with `nevel conv_dataset -F`.",
            folder,
            changed,
        )
    return bool(changed)


def _first_changed(folder: Path, dataset: Path) -> str | None:
    if _lines(folder / ORIGINAL) != _lines(dataset):
        return str(dataset)
    for name, size in _recorded_sizes(folder).items():
        if _size(dataset, name) not in (size, None):
            return str(beside(dataset, name))
    return None


def _recorded_sizes(folder: Path) -> dict[str, int]:
    try:
        return dict(json.loads((folder / SIZES).read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise DataError(f"{folder / SIZES} is damaged. Make the cache again.") from error


def _size(dataset: Path, name: str) -> int | None:
    location = beside(dataset, name)
    try:
        return location.stat().st_size if isinstance(location, Path) else None
    except OSError:
        return None


def _source_of(folder: Path) -> Path:
    try:
        return Path(os.path.normpath(folder / json.loads((folder / SOURCE).read_bytes())))
    except (FileNotFoundError, ValueError, TypeError):
        return folder.parent / f"{folder.stem}.csv"


def _lines(path: Path) -> list[bytes]:
    return path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
