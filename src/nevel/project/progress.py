"""How far a run has come: told to a listener at each step, and to `progress.txt` now and then."""

import math
import time
from pathlib import Path
from typing import Self

from nevel.base.progress import Listener
from nevel.formats.streams import write_bytes


class Progress:
    """A context manager that leaves `progress.txt` empty when the run is over.

    Without an `outdir` it writes nothing.
    """

    def __init__(
        self, outdir: Path | None, activity: str, total: int, listener: Listener | None
    ) -> None:
        self._path = outdir and outdir / "progress.txt"
        self._activity = activity
        self._total = total
        self._listener = listener
        self._written = -math.inf

    def update(self, done: int, status: str) -> None:
        if self._listener:
            self._listener(status, done, self._total)
        if time.monotonic() - self._written >= 1:
            self._write(f"{self._activity} : {status} ({done / self._total:.2%})")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        if error_type is None:
            self._write("")
        elif self._path:  # writing could fail again, and hide the first error
            self._path.unlink(missing_ok=True)

    def _write(self, text: str) -> None:
        if self._path:
            write_bytes(self._path, text.encode())
        self._written = time.monotonic()
