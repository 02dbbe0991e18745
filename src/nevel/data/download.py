"""Files that are fetched once, and kept in the user's home folder."""

import contextlib
import os
from pathlib import Path
from typing import BinaryIO
from urllib import parse

from nevel.base import held
from nevel.base.logger import logger
from nevel.data.errors import DataError
from nevel.data.transfer import digest, transfer
from nevel.formats.atomic import atomic_write


def get_data_home() -> str:
    """The folder `~/nnabla_data`, which is made if need be."""
    home = os.path.expanduser(os.path.join("~", "nnabla_data"))
    os.makedirs(home, exist_ok=True)
    return home


def download(
    url: str,
    output_file: str | os.PathLike[str] | None = None,
    open_file: bool = True,
    allow_overwrite: bool = False,
) -> BinaryIO | None:
    """Save `url` as `output_file`, or in the data home, and open it if `open_file`.

    A file that is already there is used as it is, unless `allow_overwrite`. In the data home, each
    address has a file of its own. A file is never a part: a transfer that keeps breaking off
    raises, and the next call takes it up where the server allows that.
    """
    if output_file is None:
        output_file = _in_data_home(url, allow_overwrite)
    else:
        _fetch(url, output_file, allow_overwrite)
    return open(output_file, "rb") if open_file else None


def _in_data_home(url: str, replace: bool) -> Path:
    """The first address that ends in a name gets that name, and each later one a folder for it."""
    if (name := os.path.basename(parse.urlsplit(url).path)) in ("", ".", ".."):
        raise DataError(f"{url} ends in no file name. Pass `output_file`.")
    home, source = Path(get_data_home()), digest(parse.urldefrag(url).url)
    plain, apart = home / name, home / "by_address" / source[:16] / name
    note = _Note(home / ".sources" / name)
    if replace or not (plain.exists() or apart.exists()):
        transfer(url, plain, replace, check=lambda whole: note.write(source, whole))
        if replace:
            held.remove(apart)
    if not apart.exists():
        # Read even after a transfer: another process may have taken the name meanwhile.
        if (owner := note.source_of(plain)) is None:
            logger.warning("%s is taken to be %s. Delete it to fetch that.", plain, url)
            with contextlib.suppress(OSError):  # the folder may be read-only
                note.write(source, plain)
        if owner in (source, None):
            logger.info("Using %s. Delete it to fetch it again.", plain)
            return plain
    apart.parent.mkdir(parents=True, exist_ok=True)
    _fetch(url, apart, replace=False)
    return apart


def _fetch(url: str, path: str | os.PathLike[str], replace: bool) -> None:
    if replace or not os.path.exists(path):
        transfer(url, path, replace)
    else:
        logger.info("Using %s. Delete it to fetch it again.", path)


class _Note:
    """Which address a file came from. It holds the size too, as someone may replace the file."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def source_of(self, file: Path) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            # On Windows it cannot be opened while another caller replaces it.
            text = held.patiently(lambda: self._path.read_text("latin-1"), self._path, held.BRIEF)
            source, _, size = text.partition(" ")
            if size == str(file.stat().st_size):
                return source
        return None

    def write(self, source: str, file: Path) -> None:
        self._path.parent.mkdir(exist_ok=True)
        with atomic_write(self._path) as note:
            note.write(f"{source} {file.stat().st_size}".encode())
