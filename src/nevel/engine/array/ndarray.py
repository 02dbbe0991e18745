"""`NdArray`: a shape over a storage. Its operators come from `nevel.nn.functions`."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nevel.base.errors import GraphError
from nevel.base.numbers import as_integer, as_real
from nevel.engine.array.blocks import FLOAT
from nevel.engine.array.context import Context
from nevel.engine.array.operators import Operators
from nevel.engine.array.storage import Storage
from nevel.engine.array.values import Values

Shape = tuple[int, ...]

MAX_SIZE = 2**48
"""No machine addresses more elements than this."""


def as_shape(dimensions: Iterable[SupportsIndex]) -> Shape:
    """A checked tuple of Python integers."""
    try:
        shape = tuple(map(as_integer, dimensions))
    except TypeError:
        raise TypeError(f"A shape is a sequence of integers, not {dimensions!r}.") from None
    if shape and min(shape) < 0:
        raise GraphError(f"The shape {shape} has a negative size.")
    if math.prod(size or 1 for size in shape) > MAX_SIZE:
        raise GraphError(f"The shape {shape} has more than 2**48 elements.")
    return shape


def _numeric(dtype: DTypeLike) -> np.dtype:
    """`dtype` as PyTorch knows it: in this machine's byte order, and of at most 64 bits."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biuf":
        raise TypeError(f"An array holds booleans, integers or floats, not {dtype}.")
    return np.dtype(f"{dtype.kind}{min(dtype.itemsize, 8)}")


class NdArray(Operators, Values):
    """An array that functions compute on at once, with no graph. It reads as zeros until set."""

    __slots__ = ("__weakref__", "_shape", "storage")

    def __init__(self, *shape: Any) -> None:
        listed = len(shape) == 1 and isinstance(shape[0], Iterable)
        self._shape = as_shape(shape[0] if listed else shape)
        self.storage = Storage(math.prod(self._shape))

    @classmethod
    def over(cls, storage: Storage, shape: Shape) -> NdArray:
        """An array of a shape that is known to fit `storage`."""
        array = object.__new__(cls)
        array._shape, array.storage = shape, storage
        return array

    @staticmethod
    def from_numpy_array(nparr: ArrayLike) -> NdArray:
        """A copy of `nparr`, with its dtype."""
        values = np.asarray(nparr)
        array = NdArray(values.shape)
        array.data = values
        return array

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return self.storage.size

    @property
    def strides(self) -> list[int]:
        """The step along each axis, in elements."""
        return [math.prod(self._shape[axis + 1 :]) for axis in range(self.ndim)]

    def size_from_axis(self, axis: int = -1) -> int:
        """The number of elements from `axis` on; all of them if it is negative."""
        if axis > self.ndim:
            raise GraphError(f"An array of shape {self._shape} has no axis {axis}.")
        return math.prod(self._shape[max(axis, 0) :])

    @property
    def dtype(self) -> np.dtype:
        if self.storage.dtype is None:
            raise GraphError("This array has no dtype yet: nothing has read or written it.")
        return self.storage.dtype

    @property
    def zeroing(self) -> bool:
        return self.storage.zeroing

    @property
    def clear_called(self) -> bool:
        return self.storage.cleared

    @property
    def data(self) -> np.ndarray:
        """A writable view. Assigning an array takes its dtype; assigning a number fills."""
        return self.storage.lease(self._shape)

    @data.setter
    def data(self, value: ArrayLike) -> None:
        if not isinstance(value, np.ndarray):
            if isinstance(value, int | float | np.number | np.bool_):
                self.storage.fill(float(value), zeroing=bool(value == 0))
                return
            if isinstance(value, Operators):
                raise TypeError(f"NumPy values are needed, not {value!r}. Read its `d` or `data`.")
        values = np.asarray(value)
        if values.shape != self._shape:  # before anything is overwritten
            extra = max(values.ndim - self.ndim, 0)
            try:
                values = np.broadcast_to(values.reshape(values.shape[extra:]), self._shape)
            except ValueError:
                raise ValueError(
                    f"Values of shape {np.shape(value)} do not fit the shape {self._shape}."
                ) from None
        dtype = values.dtype if values.dtype is self.storage.dtype else _numeric(values.dtype)
        self.storage.overwrite(dtype).reshape(self._shape)[...] = values

    def get_data(self, mode: str = "rw", dtype: DTypeLike | None = None) -> np.ndarray:
        """A view to read (`r`), to overwrite (`w`) or both. Only `r` keeps the stored dtype."""
        storage = self.storage
        wanted = storage.dtype if dtype is None else _numeric(dtype)
        if mode == "r":
            host = storage.read()
            view = (host if dtype is None else host.astype(wanted, copy=False)).reshape(self._shape)
            view.flags.writeable = False
            return view
        if mode not in ("w", "rw"):
            raise AssertionError(f"`mode` is {mode!r}; it must be 'r', 'w' or 'rw'.")
        if mode == "w" and storage.cleared:
            storage.fill(0)
        return storage.lease(self._shape, wanted)

    def _view(self, mode: str) -> np.ndarray:
        return self.get_data(mode)

    def cast(self, dtype: DTypeLike, ctx: Context | None = None) -> np.ndarray | None:
        """Convert for good. Return a view or, given a context, move to its device."""
        view = self.get_data("rw", dtype)
        if ctx is None:
            return view
        del view  # leased memory stays on the host
        if (device := ctx.place.device) != "cpu":
            self.storage.tensor(self._shape, device)
        return None

    def zero(self) -> None:
        """Become zeros, lazily, and say so through `zeroing`."""
        self.storage.fill(0, zeroing=True)

    def fill(self, value: float) -> None:
        """Become `value` everywhere, lazily."""
        self.storage.fill(as_real(value))

    def clear(self) -> None:
        """Free the memory."""
        self.storage.clear()

    def copy_from(self, arr: NdArray, use_current_context: bool = True) -> NdArray:
        """Take the values of an array of the same shape, on the host and in their own dtype.

        With `use_current_context`, a fill that has not happened yet arrives as float32.
        """
        if arr.shape != self._shape:
            raise GraphError(f"Cannot copy an array of shape {arr.shape} into {self._shape}.")
        self.data = arr.get_data("r", FLOAT if use_current_context and arr.storage.lazy else None)
        return self

    def view(self, shape: Iterable[SupportsIndex]) -> NdArray:
        """The same memory in another shape."""
        if math.prod(checked := as_shape(shape)) != self.size:
            raise GraphError(f"An array of shape {self._shape} cannot be viewed as {checked}.")
        return self.alias(checked)

    def alias(self, shape: Shape) -> NdArray:
        """`view` for a shape that is known to fit. The storage learns that it has a new name."""
        array = NdArray.over(storage := self.storage, shape)
        if (arrays := storage.arrays) is None:
            arrays = storage.arrays = [weakref.ref(self)]
        elif (count := len(arrays)) >= 16 and count & (count - 1) == 0:
            arrays[:count] = [each for each in arrays[:count] if each() is not None]
        arrays.append(weakref.ref(array))
        return array

    def __copy__(self) -> NdArray:
        return self.alias(self._shape)

    def narrow(self, dim: int, start: int, length: int) -> NdArray:
        """`length` rows from `start` on, in the same memory.

        Only this array may change their dtype, unless it is still empty or just filled.
        """
        if dim != 0 or not self.ndim:
            raise GraphError(f"narrow: `dim` is {dim}, but only axis 0 of an array is contiguous.")
        rows = self._shape[0]
        if not -rows <= start <= rows or not 0 <= length <= rows - start % max(rows, start + 1):
            raise GraphError(f"narrow: {length} rows from {start} on are not among the {rows}.")
        row = self.size_from_axis(1)
        part = self.storage.part((start + rows * (start < 0)) * row, length * row)
        return NdArray.over(part, (length, *self._shape[1:]))

    def data_ptr(
        self, dtype: DTypeLike, ctx: Context | None = None, write_only: bool = False
    ) -> int:
        """The address of the content in `dtype`, on the device of `ctx`. It may be written to."""
        self.cast(dtype, ctx)
        self.storage.anchor()
        return self.storage.address

    @property
    def modification_count(self) -> int:
        """A number that rises whenever the content may have changed."""
        self.storage.settle()
        return self.storage.version

    if TYPE_CHECKING:  # installed with the operators

        def bool_fill(self, mask: Any, value: float) -> NdArray: ...
        def masked_fill(self, mask: Any, value: float) -> NdArray: ...

    def __repr__(self) -> str:
        return f"<NdArray({self._shape}) at {id(self):#x}>"
