"""Draws the files of monitors on matplotlib's current axes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nevel.base.extras import import_extra
from nevel.formats.errors import ModelError

_SECONDS = {"s": 1, "m": 60, "h": 60 * 60, "d": 24 * 60 * 60}


def plot_series(
    filename: str | os.PathLike[str], plot_kwargs: Mapping[str, Any] | None = None
) -> None:
    """Plot a `.series.txt` file. `plot_kwargs` go to `matplotlib.pyplot.plot`."""
    _plot(filename, 1, 1, plot_kwargs)


def plot_time_elapsed(
    filename: str | os.PathLike[str],
    elapsed: bool = False,
    unit: str = "s",
    plot_kwargs: Mapping[str, Any] | None = None,
) -> None:
    """Plot the laps of a `.timer.txt` file, or the time in all if `elapsed`, in s, m, h or d."""
    if unit not in _SECONDS:
        raise ValueError(f"`unit` is {unit!r}; it must be one of {', '.join(_SECONDS)}.")
    _plot(filename, 3 if elapsed else 1, _SECONDS[unit], plot_kwargs)


def _plot(
    filename: str | os.PathLike[str], column: int, unit: int, options: Mapping[str, Any] | None
) -> None:
    pyplot = import_extra("matplotlib.pyplot", "plot")
    try:
        if not (text := Path(filename).read_text(encoding="utf-8-sig")).strip():
            raise ValueError("it is empty.")
        table = np.loadtxt(text.splitlines(), usecols=(0, column), ndmin=2)
    except ValueError as error:
        raise ModelError(f"{filename} is not a file of this kind of monitor: {error}") from None
    pyplot.plot(table[:, 0], table[:, 1] / unit, **(options or {}))
