"""The numbers by which model files name a dtype."""

import numpy as np
from numpy.typing import DTypeLike

_INTEGERS = {np.dtype(code): int(np.dtype(code).num) for code in "bBhHiIqQ"}


def type_number(dtype: DTypeLike) -> int:
    """NumPy's number, but never that of C's `long`, which is int32 on Windows and else int64."""
    dtype = np.dtype(dtype)
    return next((number for each, number in _INTEGERS.items() if each == dtype), int(dtype.num))
