"""Bytes to and from whatever a caller passes as a file: a name, a `Path` or a file object."""

import io
import os
from collections.abc import Collection, Iterable
from typing import IO, Any, TypeAlias, cast

from nevel.base.config import legacy_encoding
from nevel.base.text import decode
from nevel.formats import limits
from nevel.formats.atomic import atomic_write
from nevel.formats.errors import UnknownFormatError

StrPath: TypeAlias = str | os.PathLike[str]
File: TypeAlias = StrPath | IO[Any]

TEXT_FORMATS = (".nntxt", ".prototxt")


def as_list(files: File | Iterable[File]) -> list[File]:
    """One file or several, as a list. A name and a file object are iterable too."""
    if isinstance(files, str | os.PathLike) or hasattr(files, "read"):
        return [cast(File, files)]
    return list(files)


def name_of(file: File) -> str:
    """What to call `file` in a message."""
    if isinstance(file, str | os.PathLike):
        return os.fspath(file)
    name = getattr(file, "name", None)
    return name if isinstance(name, str) else f"<{type(file).__name__}>"


def names_of(files: Iterable[File]) -> str:
    return ", ".join(map(name_of, files))


def text_of(data: bytes, name: str) -> str:
    """The text in the bytes of the file `name`, whatever their encoding."""
    return decode(data, name, legacy_encoding())


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def format_of(file: File, extension: str | None, known: Collection[str]) -> str:
    """The one of `known` that `file` is in: by its suffix, or for a file object by `extension`."""
    name, choices = name_of(file), ", ".join(known)
    if isinstance(file, str | os.PathLike):
        found, advice = suffix_of(name), f"The name must end in one of {choices}."
    else:
        found = "." + extension.lower().lstrip(".") if extension else suffix_of(name)
        advice = f"With a file object, pass `extension` as one of {choices}."
    if found not in known:
        raise UnknownFormatError(f"{name}: cannot use the extension {found!r} here. {advice}")
    return found


def read_bytes(file: File, limit: int = limits.FILE_BYTES) -> bytes:
    """All of `file`. A file object is read from its start, and left there for the next reader."""
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:
            return read_bytes(opened, limit)
    if seekable := _is_seekable(file):
        file.seek(0, os.SEEK_END)
        limits.check_size(name_of(file), file.tell(), limit)
        file.seek(0)
    data = file.read()
    if seekable:
        file.seek(0)
    limits.check_size(name_of(file), len(data), limit)
    return data.encode() if isinstance(data, str) else data


def write_bytes(file: File, data: bytes) -> None:
    """Replace a named file atomically, or write to a file object and leave it ready to read."""
    if isinstance(file, str | os.PathLike):
        with atomic_write(file) as opened:
            opened.write(data)
        return
    start = file.tell() if _is_seekable(file) else None
    file.write(data.decode() if isinstance(file, io.TextIOBase) else data)
    # A compressing stream claims to seek, but cannot go back while it is being written.
    if start is not None and file.readable():
        file.truncate()
        file.seek(start)


def _is_seekable(file: IO[Any]) -> bool:
    return hasattr(file, "seekable") and file.seekable()
