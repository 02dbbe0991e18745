"""Where files are: on a disk, on a web server or in an S3 bucket."""

import functools
import io
import os
import posixpath
import re
import threading
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from urllib import parse

from nevel.base.extras import import_extra
from nevel.data.errors import DataError, MissingDataError, TransferError
from nevel.data.spelling import as_on_disk

TIMEOUT_SECONDS = 60
"""How long a server may stay silent."""

Location = Path | str
"""A local path, or an address."""

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9]+)://")
_PLAIN_NAME = re.compile(r"(?:\./)*+([^/:\\][^:\\]*)")
"""A relative path that means the same on every system, without the `./` in front."""
_client_lock = threading.Lock()


def locate(uri: str | os.PathLike[str]) -> Location:
    """What a user's text names. In a path that does not exist as it is, `\\` counts as `/`."""
    text = os.fspath(uri)
    match _scheme(text):
        case "":
            return Path(text if os.path.exists(text) else text.replace("\\", "/"))
        case "file":
            from urllib.request import url2pathname

            return Path(url2pathname(parse.urlsplit(text).path))
        case "http" | "https" | "s3":
            return text
    raise DataError(f"{text}: an address must start with http://, https://, s3:// or file://.")


def inside(folder: Location, name: str) -> Location:
    """The file that `name` means, seen from a folder."""
    return beside(folder / "_" if isinstance(folder, Path) else folder.rstrip("/") + "/", name)


def beside(file: Location, name: str) -> Location:
    """The file that `name` means when `file` names it. A server cannot name a local file."""
    if _scheme(name):
        location = locate(name)
        if isinstance(file, str) and isinstance(location, Path):
            raise DataError(f"{name} is a local file, which {file} may not name.")
        return location
    name = name.replace("\\", "/")
    if isinstance(file, Path):
        return as_on_disk(file.parent / name)
    if _scheme(file) != "s3":
        return parse.urljoin(file, parse.quote(name, safe="/%"))
    bucket, key = _bucket_and_key(file)
    key = posixpath.normpath(posixpath.join("/", posixpath.dirname(key), name))
    return f"s3://{bucket}{key}"


@functools.lru_cache(maxsize=1024)  # a batch asks several times about each of its cells
def extension(name: str) -> str:
    """In lower case, with its dot."""
    if _scheme(name) in ("http", "https"):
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


def fetch(address: str) -> Iterator[bytes]:
    """A remote file, piece by piece."""
    return _fetch_s3(address) if _scheme(address) == "s3" else _fetch_http(address)


def is_on_web(location: Location) -> bool:
    return isinstance(location, str) and _scheme(location) in ("http", "https")


def request(address: str, headers: Mapping[str, str] = {}, tolerated: Container[int] = ()) -> Any:
    """A web server's open response. A status that tells of failure raises, unless `tolerated`."""
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    quoted = parse.quote(address, safe="%/:?#[]@!$&'()*+,;=")
    with _transferring(address):
        try:
            return urlopen(Request(quoted, headers=dict(headers)), timeout=TIMEOUT_SECONDS)
        except HTTPError as error:
            refusal = error
    if refusal.code in tolerated:
        return refusal
    refusal.close()
    if refusal.code in (404, 410):
        raise MissingDataError(f"{address} does not exist.") from refusal
    raise TransferError(
        f"{address}: the server answers {refusal.code} {refusal.reason}."
    ) from refusal


def body_of(response: Any, address: str) -> Iterator[bytes]:
    """What `response` brings, as it arrives."""
    with _transferring(address):
        yield from iter(lambda: response.read1(1 << 20), b"")
    if response.length:
        raise TransferError(f"{address} is cut short: {response.length:,} bytes did not arrive.")


def names_in(folder: Location) -> list[str]:
    """The files in a folder, sorted."""
    if isinstance(folder, Path):
        if not folder.is_dir():
            raise MissingDataError(f"{folder} is no folder, or does not exist.")
        return sorted(os.listdir(folder))
    if _scheme(folder) != "s3":
        raise MissingDataError(f"{folder} is on a web server, which does not list its files.")
    bucket, prefix = _bucket_and_key(folder.rstrip("/") + "/")
    with _s3(folder) as client:
        paginator = client.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=bucket, Prefix=prefix, Delimiter="/")
        keys = [entry["Key"] for page in pages for entry in page.get("Contents", ())]
    return sorted(key.removeprefix(prefix) for key in keys)


@functools.lru_cache(maxsize=64)
def _folder_of(file: Path) -> str:
    return os.path.join(os.path.dirname(file), "")


def _scheme(text: str) -> str:
    return found[1].lower() if (found := _SCHEME.match(text)) else ""


def _fetch_http(address: str) -> Iterator[bytes]:
    with request(address) as response:
        yield from body_of(response, address)


@contextmanager
def _transferring(address: str) -> Iterator[None]:
    from http.client import HTTPException

    try:
        yield
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise TransferError(f"{address} cannot be fetched: {cause}.") from error


def _fetch_s3(address: str) -> Iterator[bytes]:
    bucket, key = _bucket_and_key(address)
    with _s3(address) as client:
        yield from client.get_object(Bucket=bucket, Key=key)["Body"].iter_chunks(1 << 20)


def _bucket_and_key(address: str) -> tuple[str, str]:
    bucket, _, key = address[len("s3://") :].partition("/")
    return bucket, key


@contextmanager
def _s3(address: str) -> Iterator[Any]:
    """The client, with its errors turned into ours."""
    errors = import_extra("botocore.exceptions", "s3")
    try:
        with _client_lock:
            client = _s3_client()
        yield client
    except errors.ClientError as error:
        if error.response["ResponseMetadata"]["HTTPStatusCode"] == 404:
            raise MissingDataError(f"{address} does not exist.") from error
        raise TransferError(f"{address}: {error}") from error
    except errors.BotoCoreError as error:
        raise TransferError(f"{address} cannot be fetched: {error}") from error


@functools.cache
def _s3_client() -> Any:
    """Its credentials and endpoint are where the AWS tools keep them."""
    return import_extra("boto3", "s3").Session().client("s3")
