"""Errors that are the caller's to fix. Each derives from the built-in type that nnabla raises."""


class NevelError(Exception):
    """A mistake in a program or its input. The message names the place and the cause."""


class GraphError(NevelError, RuntimeError):
    """A shape, argument or value that a function cannot take."""


class Interrupted(KeyboardInterrupt):
    """A run has stopped in good order for the signal of this `number`."""

    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number
