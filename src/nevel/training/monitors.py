"""Monitors write the course of a training run to text files in one folder, and to the log."""

import os
import re
import time
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from nevel.array import NdArray
from nevel.base.logger import logger
from nevel.formats.errors import naming_file
from nevel.graph import Variable

Values = ArrayLike | NdArray | Variable

_RESERVED = '<>:"|?*' if os.name == "nt" else ""
_PATH_SYNTAX = re.compile(rf"[/\\\x00-\x1f{_RESERVED}]|^\.(?=\.?$)")


class Listener(Protocol):
    """Hears of each line and picture that a monitor of this `name` writes."""

    def number(self, name: str, index: int, value: float) -> None: ...

    def picture(self, name: str, path: str) -> None: ...


listeners: set[Listener] = set()


class Monitor:
    """The folder that monitors write to. It is made if need be."""

    def __init__(self, save_path: str | os.PathLike[str]) -> None:
        os.makedirs(save_path, exist_ok=True)
        self._save_path = save_path

    @property
    def save_path(self) -> str | os.PathLike[str]:
        return self._save_path

    def path_of(self, name: str, suffix: str = "") -> str:
        """A path directly in the folder. Spaces become dashes, and path syntax such as / is %2F."""
        plain = _PATH_SYNTAX.sub(lambda match: f"%{ord(match[0]):02X}", name.replace(" ", "-"))
        return os.path.join(self._save_path, plain + suffix)


def snapshot(values: Values) -> np.ndarray:
    """A copy, which the next forward pass will not change."""
    if isinstance(values, Variable):
        return values.d.copy()
    return np.array(values.get_data("r") if isinstance(values, NdArray) else values)


class _Lines:
    """A monitor that writes a line whenever the index has gone on by `interval`."""

    def __init__(
        self, name: str, monitor: Monitor | None, interval: int, verbose: bool, suffix: str
    ) -> None:
        self.name, self.interval, self.verbose = name, interval, verbose
        self.flush_at = -1
        """The index of the last line."""
        self.sp = None if monitor is None else monitor.path_of(name, suffix)
        """The file's path."""
        self._write("w", "")

    def _is_due(self, index: int) -> bool:
        return index - self.flush_at >= self.interval

    def _report(self, index: int, value: float, in_file: str, in_log: str) -> None:
        self._write("a", f"{index} {in_file}\n")
        if self.verbose:
            logger.info("iter=%s {%s}=%s", index, self.name, in_log)
        self.flush_at = index
        for listener in tuple(listeners):
            listener.number(self.name, index, value)

    def _write(self, mode: str, text: str) -> None:
        if self.sp is not None:
            with naming_file(self.sp), open(self.sp, mode, encoding="ascii") as file:
                file.write(text)


class MonitorSeries(_Lines):
    """Starts `<name>.series.txt` afresh. A line is an index and the mean since the line before."""

    def __init__(
        self, name: str, monitor: Monitor | None = None, interval: int = 1, verbose: bool = True
    ) -> None:
        super().__init__(name, monitor, interval, verbose, ".series.txt")
        self.buf: list[np.ndarray] = []

    def add(self, index: int, value: Values) -> None:
        numbers = snapshot(value)
        if numbers.dtype.kind not in "biuf":
            raise TypeError(f"The monitor {self.name!r} takes numbers, not {value!r}.")
        self.buf.append(numbers.ravel())
        if self._is_due(index):
            mean = np.concatenate(self.buf).mean()
            self.buf = []
            self._report(index, float(mean), f"{mean:g}", str(mean))


class MonitorTimeElapsed(_Lines):
    """Starts `<name>.timer.txt` afresh.

    A line is an index, the seconds and iterations since the line before, and the seconds in all.
    """

    def __init__(
        self, name: str, monitor: Monitor | None = None, interval: int = 100, verbose: bool = True
    ) -> None:
        super().__init__(name, monitor, interval, verbose, ".timer.txt")
        self.start = self.lap = time.time()

    def add(self, index: int) -> None:
        if self._is_due(index):
            now = time.time()
            lap, count, total = now - self.lap, index - self.flush_at, now - self.start
            self.lap, in_log = now, f"{lap}[sec/{count}iter] {total}[sec]"
            self._report(index, lap, f"{lap} {count} {total}", in_log)
