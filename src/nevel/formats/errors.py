"""What can be wrong with a file. Each error is also of the type that nnabla raises for it."""

import contextlib
import os
import zipfile
from collections.abc import Iterator

from google.protobuf import message, text_format

from nevel.base.errors import NevelError


class FileError(NevelError):
    """A file that cannot be used. The message starts with its name."""


class UnknownFormatError(FileError, ValueError, AssertionError):
    """An extension that names no format fit for the job."""


class ArchiveError(FileError, zipfile.BadZipFile):
    """An .nnp file that is no readable archive."""


class Hdf5Error(FileError, OSError):
    """An .h5 file that is not readable HDF5."""


class ProtobufError(FileError, message.DecodeError):
    """A .protobuf file that is no readable message."""


class TextError(FileError, text_format.ParseError):
    """An .nntxt or .prototxt file that is no readable message."""


class ModelError(FileError, ValueError):
    """Readable contents that make no sense, or are beyond a limit."""


class UndeclaredError(ModelError):
    """A function that names a variable which its network lacks."""


@contextlib.contextmanager
def naming_file(
    path: str | os.PathLike[str], instead_of: os.PathLike[str] | None = None
) -> Iterator[None]:
    """Put `path` into system errors that name no file, such as a full disk, or name a stand-in."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, instead_of and os.fspath(instead_of)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def likely_format(data: bytes) -> str:
    """A sentence, to follow a failure to read `data`, on what it seems to be instead."""
    if not data:
        return "The file is empty."
    if data.startswith(b"\x89HDF"):
        return "It starts like HDF5 (.h5)."
    if data.startswith(b"PK\x03\x04"):
        return "It starts like a zip archive (.nnp)."
    if data.startswith(b"version https://git-lfs"):
        return "It is a Git LFS pointer; fetch the real file with `git lfs pull`."
    if data.lstrip().startswith((b"network", b"global_config", b"training_config", b"parameter")):
        return "It starts like a text model (.nntxt)."
    return "It is damaged, or in another format."


def diagnosis(data: bytes, signature: bytes) -> str:
    """Why `data` could not be read as the format that starts with `signature`."""
    return "It is cut short or damaged." if data.startswith(signature) else likely_format(data)
