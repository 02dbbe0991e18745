"""Compiled kernels on disk. The cache only saves time: without it, all works the same."""

import contextlib
import functools
import hashlib
import itertools
import math
import os
import re
from pathlib import Path

from nevel.base import settings
from nevel.base.logger import logger
from nevel.base.privacy import is_private

LIMIT = 256 * 2**20
"""In bytes on the disk. Beyond it, the oldest half goes."""

_BLOCK = 4096  # most file systems give each file whole blocks of this size
_DIGEST = hashlib.sha256().digest_size
_ENTRY = re.compile(r"[0-9a-f]{40}\.kernel")
_WRITES_PER_TRIM, _SAMPLE = 2000, 1000
_writes = itertools.count()


def read(key: str) -> bytes | None:
    """The code stored under `key`, or None if it is missing or damaged."""
    if folder := _usable(settings.kernel_cache()):
        with contextlib.suppress(OSError):
            entry = (folder / f"{key}.kernel").read_bytes()
            if entry[:_DIGEST] == _digest(key, entry[_DIGEST:]):
                return entry[_DIGEST:]
    return None


def lacks(key: str) -> bool:
    """Whether there is a cache that has no entry for `key`, and could take one."""
    folder = _usable(settings.kernel_cache())
    return folder is not None and is_writable() and not (folder / f"{key}.kernel").exists()


def is_writable() -> bool:
    folder = _usable(settings.kernel_cache())
    return folder is not None and os.access(folder, os.W_OK | os.X_OK)


def entries(folder: Path) -> list[Path]:
    return [folder / name for name in _names(folder)]


def size_on_disk(entry: Path) -> int:
    return math.ceil(entry.stat().st_size / _BLOCK) * _BLOCK


def _names(folder: Path) -> list[str]:
    return list(filter(_ENTRY.fullmatch, os.listdir(folder)))


def write(key: str, code: bytes) -> None:
    # An entry that is half written fails its checksum, so this needs neither a rename nor a sync.
    if folder := _usable(settings.kernel_cache()):
        _trim(folder, next(_writes) // _WRITES_PER_TRIM)
        try:
            (folder / f"{key}.kernel").write_bytes(_digest(key, code) + code)
        except OSError as error:
            logger.debug("A compiled kernel was not cached: %s", error)


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


@functools.cache
def _usable(folder: Path | None) -> Path | None:
    if folder is None:
        return None
    try:
        folder = folder.absolute()  # or a change of directory would lead to one that is unchecked
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        private = is_private(folder)
    except OSError as error:
        logger.debug("Compiled kernels are not cached: %s", error)
        return None
    if not private:
        logger.warning(
            "Other users could put code into %s, so no kernels are cached there.", folder
        )
        return None
    return folder


@functools.lru_cache(1)
def _trim(folder: Path, period: int) -> None:
    """Once in each `period` of a process's life, and only of files that are named like ours."""
    with contextlib.suppress(OSError):  # another process may be trimming too
        names = sorted(_names(folder))
        sample = names[:_SAMPLE]  # keys are hashes, so these are as good as drawn by lot
        size = sum(size_on_disk(folder / name) for name in sample)
        if size * len(names) > LIMIT * len(sample):
            names.sort(key=lambda name: (folder / name).stat().st_mtime)
            for name in names[: (len(names) + 1) // 2]:
                (folder / name).unlink()
