"""The generators that loaded models draw from. A forked worker starts new ones."""

import functools
import os

import numpy as np


@functools.cache
def stream() -> np.random.RandomState:
    """For nnabla's functions."""
    return np.random.RandomState()


@functools.cache
def generator() -> np.random.Generator:
    """For ONNX's operators."""
    return np.random.default_rng()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=stream.cache_clear)
    os.register_at_fork(after_in_child=generator.cache_clear)
