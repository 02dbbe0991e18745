"""nnabla's classes for opening a file wherever it is."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import IO, Any

from nevel.data import locations
from nevel.data.errors import DataError
from nevel.data.loaders import Source, opened

_SIGNATURES = {
    b"\x89PNG": ".png",
    b"\xff\xd8\xff": ".jpg",
    b"GIF8": ".gif",
    b"BM": ".bmp",
    b"II*\0": ".tif",
    b"MM\0*": ".tif",
    b"\x93NUMPY": ".npy",
}
_RIFF_KINDS = {b"WAVE": ".wav", b"WEBP": ".webp"}


class FileReader:
    """Opens the path or address `base_uri`, and the files around it."""

    def __init__(self, base_uri: str | os.PathLike[str]) -> None:
        self._base = locations.locate(base_uri)

    @contextlib.contextmanager
    def open(
        self, filename: str | None = None, textmode: bool = False, encoding: str = "utf-8-sig"
    ) -> Iterator[IO[Any]]:
        """The file itself, or the one that it means by `filename`."""
        location = self._base if filename is None else locations.beside(self._base, filename)
        with locations.open_binary(location) as file:
            yield io.TextIOWrapper(file, encoding) if textmode else file

    @contextlib.contextmanager
    def open_cache(self, cache_name: str) -> Iterator[Any]:
        """An `.h5` file in the folder `base_uri`, as an `h5py.File`."""
        import h5py

        location = locations.inside(self._base, cache_name)
        with locations.open_binary(location) as file, h5py.File(file, "r") as content:
            yield content

    def listdir(self) -> list[str]:
        """The `.h5` files in the folder `base_uri`."""
        return [name for name in locations.names_in(self._base) if name.lower().endswith(".h5")]

    def read_s3_object(self, key: str) -> bytes:
        """The object with this key in the bucket of `base_uri`."""
        if not str(self._base).lower().startswith("s3://"):
            raise DataError(f"{self._base} is in no S3 bucket.")
        return locations.read_bytes(locations.beside(self._base, f"/{key}"))


class ResourceFileReader:
    """A path, an address or a binary file, treated alike. `ext` is its extension."""

    def __init__(self, source: Source) -> None:
        is_binary = hasattr(source, "read") and not isinstance(source, io.TextIOBase)
        if not (is_binary or isinstance(source, str | os.PathLike)):
            raise DataError(f"Pass a path or a binary file, not a {type(source).__name__}.")
        self._source, self.ext = source, get_file_extension(source)

    def open(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        return opened(self._source)


def get_file_extension(source: Source) -> str:
    """In lower case, from the name or else from the first bytes; "" if neither tells."""
    if isinstance(source, str | os.PathLike):
        return locations.extension(os.fspath(source))
    if isinstance(name := getattr(source, "name", None), str):
        return locations.extension(name)
    start, head = source.tell(), source.read(132)
    source.seek(start)
    if head[128:] == b"DICM":
        return ".dcm"
    if head.startswith(b"RIFF"):
        return _RIFF_KINDS.get(head[8:12], "")
    return next((ext for mark, ext in _SIGNATURES.items() if head.startswith(mark)), "")
