"""The .nnp container: a zip archive with a version, read in memory and never extracted."""

import io
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import BinaryIO

from nevel.formats import limits
from nevel.formats.errors import ArchiveError, ModelError, diagnosis
from nevel.formats.streams import suffix_of

VERSION = "0.1"
_VERSION_MEMBER = "nnp_version.txt"
# zipfile lets each of these through, depending on which byte is wrong.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    OverflowError,
)


def nnp_version() -> str:
    """The version of the .nnp format that is read and written."""
    return VERSION


def decode(
    data: bytes, name: str, suffixes: Collection[str] | None, allowance: limits.Allowance
) -> Iterator[tuple[str, bytes]]:
    """The name and bytes of each member, or of those with one of `suffixes`, in order."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _DAMAGE as error:
        cause = diagnosis(data, signature=b"PK")
        raise ArchiveError(f"{name}: not readable as a zip archive. {cause}") from error
    members = archive.infolist()
    if len(members) > limits.ARCHIVE_MEMBERS:
        raise ModelError(
            f"{name}: it has {len(members):,} members; the limit is {limits.ARCHIVE_MEMBERS:,}."
        )
    for member in members:
        base = member.filename.rpartition("/")[2]
        if suffixes is None:
            if base:  # or it is a folder
                yield member.filename, _unpack(archive, member, name, allowance)
        elif base.lower() == _VERSION_MEMBER:
            _check_version(_unpack(archive, member, name, allowance), name)
        # macOS adds a "._" twin of each file when it makes an archive.
        elif suffix_of(base) in suffixes and not base.startswith("._"):
            yield member.filename, _unpack(archive, member, name, allowance)


def encode(members: Mapping[str, bytes]) -> bytes:
    write(buffer := io.BytesIO(), members)
    return buffer.getvalue()


def write(file: BinaryIO, members: Mapping[str, bytes | Iterable[bytes]]) -> None:
    """An uncompressed archive. It holds no dates, so equal members give equal bytes.

    A member of less than 2 GiB may come in parts.
    """
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in {_VERSION_MEMBER: f"{VERSION}\n".encode(), **members}.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            if isinstance(data, bytes):
                archive.writestr(member, data)
            else:
                with archive.open(member, "w") as opened:
                    opened.writelines(data)


def _unpack(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, allowance: limits.Allowance
) -> bytes:
    place = f"{name}: the member {member.filename!r}"
    # zipfile unpacks the other methods with no bound on memory, whatever size the header states.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ArchiveError(f"{place} is neither stored nor deflated.")
    allowance.spend(place, member.file_size)
    try:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)  # one more, to reach the checksum
    except _DAMAGE as error:
        raise ArchiveError(f"{place} cannot be read: {error}") from error


def _check_version(data: bytes, name: str) -> None:
    version = data[:40].decode("utf-8-sig", errors="replace").strip()
    if version != VERSION:
        raise ModelError(f"{name}: its format version is {version!r}; only {VERSION} is known.")
