"""Where the progress of a whole process is reported."""

import dataclasses
import datetime
import os
from collections.abc import Callable

from nevel.formats.streams import write_bytes


@dataclasses.dataclass
class _State:
    file: str | os.PathLike[str] | None = None
    callback: Callable[[str | None, float], object] | None = None
    written: datetime.datetime = datetime.datetime.min


shared = _State()


def configure_progress(
    file_name: str | os.PathLike[str] | None,
    cb: Callable[[str | None, float], object] | None = None,
) -> None:
    """Send reports of progress to a file, to `cb(state, progress)`, or both; starting with None."""
    shared.file, shared.callback = file_name, cb
    progress(None)


def progress(state: str | None, progress: float = 0.0) -> None:
    """Report a text and the share that is done. The file follows once a second; None empties it."""
    now = datetime.datetime.now()
    if shared.file and (state is None or (now - shared.written).total_seconds() >= 1):
        write_bytes(shared.file, b"" if state is None else f"{state} ({progress:.2%})".encode())
        shared.written = now
    if shared.callback is not None:
        shared.callback(state, progress)
