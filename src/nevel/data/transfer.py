"""Bring a remote file to the disk whole: with progress, and resuming what broke off.

Bytes gather in a hidden part beside the target, which is locked so that one process fetches for
all. A note beside it says which address and which version of the file they came from.
"""

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from nevel.base import held
from nevel.base.logger import logger
from nevel.data import locations, remote
from nevel.data.errors import MissingDataError, TransferError
from nevel.data.retry import PassingError, retried
from nevel.formats.atomic import atomic_write, put_in_place
from nevel.formats.errors import naming_file

Check = Callable[[Path], None]

_PARTIAL, _OUT_OF_RANGE = 206, 416
_WINDOWS = sys.platform == "win32"  # it neither renames nor deletes a file that is open
_WAITING = "Waiting for another download of the same file."
_RANGE = re.compile(r"bytes (\d{1,19})-\d+/(\d{1,19})")


def transfer(
    url: str, path: str | os.PathLike[str], replace: bool = False, check: Check | None = None
) -> None:
    """Save `url` as `path`, unless another process does so meanwhile and `replace` is off.

    `check` is shown the complete file before it takes its place, and raises to discard it.
    """
    location, target = locations.locate(url), Path(os.path.realpath(path))
    logger.info("Fetching %s.", url)
    if os.path.exists(path) and not os.path.isfile(path):
        with atomic_write(path) as device:
            # A pipe cannot take back what it got, so it gets nothing until all has arrived.
            _copy(_whole(location) if isinstance(location, Path) else remote.fetch(url), device)
        return
    with naming_file(path, instead_of=_part_path(target)), _claimed(target) as part:
        if target.exists() and not replace:
            part.discard()
            return
        try:
            retried(lambda: _complete(url, location, part))
        except MissingDataError:
            part.discard()
            raise
        except TransferError as error:
            if part.can_resume:
                raise TransferError(
                    f"{error} The next try goes on from the {part.size:,} bytes in {part.path}."
                ) from error
            raise
        part.finish(target, check)


class _Part:
    """The start of a file, open for appending. Only a part that is `shared` outlives a failure."""

    def __init__(self, path: Path, file: BinaryIO, shared: bool) -> None:
        self.path, self.file, self._shared = path, file, shared
        self._note = path.with_suffix(".note")
        self._gone = False

    @property
    def size(self) -> int:
        return self.file.seek(0, os.SEEK_END)

    @property
    def can_resume(self) -> bool:
        return self._shared and self._note.exists() and self.path.stat().st_size > 0

    def version(self, url: str) -> str | None:
        """What the server at `url` called the file that these bytes start."""
        with contextlib.suppress(FileNotFoundError):
            source, _, version = self._note.read_text("latin-1").partition(" ")
            if source == digest(url) and self.size:
                return version
        return None

    def restart(self, url: str, version: str | None) -> None:
        held.remove(self._note)
        self.file.seek(0)
        self.file.truncate()
        if version:
            os.fsync(self.file.fileno())  # the new note must never describe the old bytes
            self._note.write_text(f"{digest(url)} {version}", "latin-1")

    def finish(self, target: Path, check: Check | None) -> None:
        held.remove(self._note)
        self.file.flush()
        os.fsync(self.file.fileno())
        if _WINDOWS:
            self.file.close()
        if check:
            check(self.path)
        put_in_place(self.path, target)
        self._gone = True

    def discard(self) -> None:
        if not self._gone:
            held.remove(self._note)
            if _WINDOWS:
                with contextlib.suppress(OSError):
                    self.file.close()
            held.discard(self.path)
            self._gone = True

    def leave(self) -> None:
        if not self._gone and not self.can_resume:
            self.discard()


def _part_path(target: Path) -> Path:
    return target.with_name(f".{target.name[:48]}.{digest(target.name)[:8]}.part")


def digest(text: str) -> str:
    """An address may hold a password or a signature, which is not to be left on the disk."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()


@contextlib.contextmanager
def _claimed(target: Path) -> Iterator[_Part]:
    """The part of `target`, once nobody else has it. Without locks, a new one of our own."""
    path = _part_path(target)
    with contextlib.ExitStack() as stack:
        shared = _open_behind_lock(path, stack) if _WINDOWS else _open_locked(path)
        if shared is None:
            path = path.with_suffix(f".{os.urandom(6).hex()}.part")
        # An error names the usual part, which the caller knows to be a stand-in for its file.
        stack.enter_context(naming_file(_part_path(target), instead_of=path))
        file = stack.enter_context(shared or path.open("xb"))
        part = _Part(path, file, shared is not None)
        stack.callback(part.leave)
        yield part


def _open_behind_lock(path: Path, stack: contextlib.ExitStack) -> BinaryIO | None:
    """A part that must be closed early is locked through a file of its own, until `stack` ends."""
    import filelock

    lock = filelock.FileLock(path.with_suffix(".lock"))
    try:
        path.parent.stat()  # filelock would make a missing folder
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            logger.info(_WAITING)
            lock.acquire()
    except OSError as error:
        logger.debug("%s cannot be locked: %s", path, error)
        return None
    stack.callback(lock.release)
    return held.patiently(lambda: path.open("ab"), path)


def _open_locked(path: Path) -> BinaryIO | None:
    import filelock

    while True:
        with contextlib.ExitStack() as stack:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
            file = stack.enter_context(open(os.open(path, flags, 0o666), "ab"))
            try:
                if not filelock.lock_descriptor(file.fileno(), blocking=False):
                    logger.info(_WAITING)
                    filelock.lock_descriptor(file.fileno())
            except OSError as error:
                logger.debug("%s cannot be locked: %s", path, error)
                held.remove(path)
                return None
            with contextlib.suppress(FileNotFoundError):  # whoever had it may have renamed it
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    stack.pop_all()
                    return file


def _complete(url: str, location: locations.Location, part: _Part) -> None:
    """One try at the bytes that `part` lacks."""
    if not remote.is_on_web(location):
        part.restart(url, None)
        _copy(_whole(location), part.file)
        return
    response, total = _rest_of(url, part)
    with response:
        _copy(remote.body_of(response, url), part.file, part.size, total)
    if total and part.size != total:
        raise PassingError(f"{url}: {part.size:,} of {total:,} bytes have arrived.")


def _rest_of(url: str, part: _Part) -> tuple[Any, int]:
    """A response that continues `part`, which is emptied if need be, and the whole size or 0."""
    if version := part.version(url):
        headers = {"Range": f"bytes={part.size}-", "If-Range": version}
        response = remote.request(url, headers, tolerated=[_OUT_OF_RANGE])
        span = _RANGE.fullmatch(response.headers.get("Content-Range", ""))
        # Not every server heeds If-Range, so the version is compared here as well.
        is_same = response.status == _PARTIAL and _version(response) in (version, None)
        if is_same and span and int(span[1]) == part.size:
            return response, int(span[2])
        if response.status not in (_PARTIAL, _OUT_OF_RANGE):
            return _from_the_start(url, part, response)
        response.close()
    return _from_the_start(url, part, remote.request(url))


def _from_the_start(url: str, part: _Part, response: Any) -> tuple[Any, int]:
    if response.status == _PARTIAL:
        response.close()
        raise TransferError(f"{url}: the server answers with a part, though asked for the whole.")
    part.restart(url, _version(response))
    return response, response.length or 0


def _version(response: Any) -> str | None:
    """What tells this content from a later one. A weak tag does not promise the same bytes."""
    tag = response.headers.get("ETag")
    return tag if tag and not tag.startswith("W/") else response.headers.get("Last-Modified")


def _whole(location: locations.Location) -> Iterator[bytes]:
    if isinstance(location, Path):
        with locations.open_binary(location) as file:
            yield from iter(lambda: file.read(1 << 20), b"")
    else:
        yield from remote.stream(location)


def _copy(pieces: Iterable[bytes], file: BinaryIO, done: int = 0, total: int = 0) -> None:
    from nevel.base.display import progress_display

    with progress_display("Fetching", "kB") as show:
        for piece in pieces:
            file.write(piece)
            file.flush()
            done += len(piece)
            show(f"{done / 1e6:,.1f} MB", done // 1000, total // 1000)
