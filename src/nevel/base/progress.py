"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

Listener = Callable[[str, int, int], object]
"""Is told a status, the steps that are done, and how many there are: 0 if nobody knows."""
