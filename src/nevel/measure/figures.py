"""Figures as PNG files, where matplotlib is installed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nevel.base.extras import import_extra
from nevel.base.logger import logger
from nevel.formats.atomic import atomic_write


def can_draw(path: Path) -> bool:
    try:
        import_extra("matplotlib.figure", "plot")
    except ModuleNotFoundError as error:
        logger.warning("%s is not drawn: %s", path, error)
        return False
    return True


@contextlib.contextmanager
def png_figure(path: Path, inches: tuple[float, float]) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False}):  # a $ in a name stays a $
        figure = Figure(inches, dpi=110, layout="constrained")
        yield figure
        with atomic_write(path) as file:
            figure.savefig(file, format="png")
