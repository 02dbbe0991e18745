"""What can go wrong with a measurement."""

import contextlib
from collections.abc import Iterator

from nevel.base.errors import NevelError


class MeasurementError(NevelError, RuntimeError):
    """A part of a network that cannot be timed or counted. The message names it."""


class TableError(NevelError, ValueError):
    """A latency table that cannot be read, or that does not go with another."""


@contextlib.contextmanager
def blaming(part: str) -> Iterator[None]:
    """Turn any failure, the user's own code's included, into an error that names `part`."""
    try:
        yield
    except MeasurementError:
        raise
    except Exception as error:
        cause = error if isinstance(error, NevelError) else f"{type(error).__name__}: {error}"
        raise MeasurementError(f"Cannot time {part}: {cause}") from error
