"""Times a piece of work again and again, and gives the mean."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from nevel.base.errors import NevelError

_PER_SECOND = {"m": 1e3, "u": 1e6, "n": 1e9}


class TimeScaleError(NevelError, ValueError, NotImplementedError):
    """An unknown unit. It is also of the type that nnabla raises."""


def convert_time_scale(sec: float, format: str = "m") -> float:
    """Seconds as milliseconds ("m"), microseconds ("u") or nanoseconds ("n")."""
    if format not in _PER_SECOND:
        raise TimeScaleError(f"The time scale is {format!r}; it must be 'm', 'u' or 'n'.")
    return sec * _PER_SECOND[format]


class Timing(NamedTuple):
    seconds: float
    runs: int


@dataclass(frozen=True)
class Stopwatch:
    n_run: int = 100
    n_warmup: int = 10
    """Runs before those, which do not count."""
    outlier: float = 0.0
    """The share of the runs to leave out at each end, the fastest and the slowest."""
    max_measure_execution_time: float = 1.0
    """The seconds after which the warm-up, and then the timed runs, stop short."""
    synchronize: Callable[[], object] = lambda: None
    """Waits for the device."""

    def __post_init__(self) -> None:
        for name, fits, wanted in [
            ("n_run", self.n_run >= 1, "1 or more"),
            ("n_warmup", self.n_warmup >= 0, "0 or more"),
            ("outlier", 0 <= self.outlier < 0.5, "at least 0 and less than 0.5"),
            ("max_measure_execution_time", self.max_measure_execution_time >= 0, "0 or more"),
        ]:
            if not fits:
                raise ValueError(f"`{name}` is {getattr(self, name)!r}; it must be {wanted}.")

    def __call__(self, work: Callable[[], object]) -> Timing:
        self._laps(work, self.n_warmup)
        laps = sorted(self._laps(work, self.n_run))
        trimmed = int(self.outlier * len(laps))
        return Timing(statistics.fmean(laps[trimmed : len(laps) - trimmed]), len(laps))

    def _laps(self, work: Callable[[], object], most: int) -> list[float]:
        laps: list[float] = []
        spent = 0.0
        self.synchronize()
        while len(laps) < most and spent <= self.max_measure_execution_time:
            start = time.perf_counter()
            work()
            self.synchronize()
            laps.append(time.perf_counter() - start)
            spent += laps[-1]
        return laps
