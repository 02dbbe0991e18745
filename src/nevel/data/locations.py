"""Where files are: on a disk, on a web server or in an S3 bucket."""

import functools
import io
import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from urllib import parse

from nevel.data.errors import DataError, MissingDataError
from nevel.data.remote import bucket_and_key, fetch, names_in_bucket, scheme_of
from nevel.data.spelling import as_on_disk

Location = Path | str
"""A local path, or an address."""

_PLAIN_NAME = re.compile(r"(?:\./)*+([^/:\\][^:\\]*)")
"""A relative path that means the same on every system, without the `./` in front."""


def locate(uri: str | os.PathLike[str]) -> Location:
    """What a user's text names. In a path that does not exist as it is, `\\` counts as `/`."""
    text = os.fspath(uri)
    match scheme_of(text):
        case "":
            return Path(text if os.path.exists(text) else text.replace("\\", "/"))
        case "file":
            from urllib.request import url2pathname

            return Path(url2pathname(parse.urlsplit(text).path))
        case "http" | "https":
            _check_host(text)
            return text
        case "s3":
            return text
    raise DataError(f"{text}: an address must start with http://, https://, s3:// or file://.")


def _check_host(address: str) -> None:
    """urllib would take a password for part of the host's name, and repeat it in its error."""
    scheme, _, rest = address.partition("://")
    if "@" in (authority := re.split("[/?#]", rest)[0]):
        shown = f"{scheme}://...{rest[authority.rindex('@') :]}"
        raise DataError(f"{shown}: an address cannot hold a user's name or password.")
    try:
        parse.urlsplit(address)
    except ValueError as error:
        raise DataError(f"{address} is no valid address: {error}.") from error


def inside(folder: Location, name: str) -> Location:
    """The file that `name` means, seen from a folder."""
    return beside(folder / "_" if isinstance(folder, Path) else folder.rstrip("/") + "/", name)


def beside(file: Location, name: str) -> Location:
    """The file that `name` means when `file` names it. A server cannot name a local file."""
    if scheme_of(name):
        location = locate(name)
        if isinstance(file, str) and isinstance(location, Path):
            raise DataError(f"{name} is a local file, which {file} may not name.")
        return location
    name = name.replace("\\", "/")
    if isinstance(file, Path):
        return as_on_disk(file.parent / name)
    if scheme_of(file) != "s3":
        return parse.urljoin(file, parse.quote(name, safe="/%"))
    bucket, key = bucket_and_key(file)
    key = posixpath.normpath(posixpath.join("/", posixpath.dirname(key), name))
    return f"s3://{bucket}{key}"


@functools.lru_cache(maxsize=1024)  # a batch asks several times about each of its cells
def extension(name: str) -> str:
    """In lower case, with its dot."""
    if scheme_of(name) in ("http", "https"):
        name = name.partition("?")[0]
    return os.path.splitext(name)[1].lower()


def open_binary(location: Location) -> BinaryIO:
    """A file that can seek, and has a `name`. A remote one is fetched whole."""
    if isinstance(location, Path):
        try:
            return open(location, "rb")
        except (FileNotFoundError, NotADirectoryError) as error:
            raise MissingDataError(f"{location} does not exist.") from error
    file = io.BytesIO(b"".join(fetch(location)))
    file.name = location
    return file


def open_beside(file: Location, name: str) -> BinaryIO:
    """The same as opening `beside(file, name)`, and quicker if the name is spelt as on the disk."""
    if isinstance(file, Path) and (plain := _PLAIN_NAME.fullmatch(name)):
        with suppress(OSError):
            return open(_folder_of(file) + plain[1], "rb")
    return open_binary(beside(file, name))


def read_bytes(location: Location) -> bytes:
    with open_binary(location) as file:
        return file.read()


def names_in(folder: Location) -> list[str]:
    """The files in a folder, sorted."""
    if isinstance(folder, Path):
        if not folder.is_dir():
            raise MissingDataError(f"{folder} is no folder, or does not exist.")
        return sorted(os.listdir(folder))
    if scheme_of(folder) != "s3":
        raise MissingDataError(f"{folder} is on a web server, which does not list its files.")
    return sorted(names_in_bucket(folder))


@functools.lru_cache(maxsize=64)
def _folder_of(file: Path) -> str:
    return os.path.join(os.path.dirname(file), "")
