"""Errors that are the caller's to fix. Each derives from the built-in type that nnabla raises."""

from collections.abc import Sequence


class NevelError(Exception):
    """A mistake in a program or its input. The message names the place and the cause."""


class GraphError(NevelError, RuntimeError):
    """A shape, argument or value that a function cannot take."""


class Interrupted(KeyboardInterrupt):
    """A run has stopped in good order for the signal of this `number`."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


def listing(names: Sequence[str], most: int = 10) -> str:
    """`names` for a message, which a long list should not drown."""
    shown = ", ".join(map(repr, names[:most])).replace("\\\\", "\\")  # as Windows shows paths
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown or "none"
