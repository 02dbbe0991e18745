"""Modules that are imported on first use, PyTorch above all, which costs seconds."""

import functools
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from nevel.base.threads import openmp

__all__ = ["LazyModule", "torch", "torch_is_used"]


class LazyModule:
    """Stands for the module `name`. `prepare` runs before it is imported."""

    def __init__(self, name: str, prepare: Callable[[], object] = lambda: None) -> None:
        self.__name, self.__prepare = name, prepare

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # inspect and doctest probe whatever they find in a module
            raise AttributeError(attribute)
        self.__prepare()
        value = getattr(importlib.import_module(self.__name), attribute)
        setattr(self, attribute, value)
        return value


@functools.cache
def _prepare_torch() -> None:
    openmp()  # before PyTorch loads it with other settings
    _keep_freed_memory()


def torch_is_used() -> bool:
    """Whether nevel has needed PyTorch yet. What the program itself imports does not count."""
    return _prepare_torch.cache_info().currsize > 0


def _keep_freed_memory() -> None:
    """Stop glibc from handing each large temporary back, for the next to fault in page by page.

    It keeps blocks up to the largest size that it has seen freed, if that is below 32 MiB, and
    twice as much spare. These pages are never touched, and a program's own settings come first.
    """
    np.empty(31 * 2**20, np.uint8)


if TYPE_CHECKING:
    import torch
else:
    torch = LazyModule("torch", _prepare_torch)
