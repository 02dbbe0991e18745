"""The two random streams: one for initial parameter values, one for random functions."""

import contextlib
import operator
from collections.abc import Iterator
from typing import SupportsIndex

import numpy as np

pseed = 313
prng = np.random.RandomState(pseed)
"""Draws initial values. Seeding replaces it, so read it as `random.prng` at each use."""

function_prng = np.random.RandomState()
"""Shared, in execution order, by the random functions that have no seed of their own."""


def set_parameter_seed(seed_value: SupportsIndex) -> None:
    """Start a new stream for initializers. Those that exist already keep the old one."""
    global prng, pseed
    prng = np.random.RandomState(operator.index(seed_value))
    pseed = operator.index(seed_value)


def set_function_seed(seed_value: SupportsIndex) -> None:
    """Restart the stream of random functions such as `dropout`."""
    function_prng.seed(operator.index(seed_value))


@contextlib.contextmanager
def kept() -> Iterator[None]:
    """After a block that starts by seeding, both streams go on from where they were."""
    global prng, pseed
    before, state = (prng, pseed), function_prng.get_state()
    try:
        yield
    finally:
        prng, pseed = before
        function_prng.set_state(state)


_seed_functions, _seed_parameters = set_function_seed, set_parameter_seed


def seed(
    seed_value: SupportsIndex, set_function_seed: bool = True, set_parameter_seed: bool = True
) -> None:
    """Seed both streams, or the chosen one. NumPy's global generator is left alone."""
    if set_function_seed:
        _seed_functions(seed_value)
    if set_parameter_seed:
        _seed_parameters(seed_value)
