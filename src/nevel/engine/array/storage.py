"""The memory behind an array, and the version that says whether it may have changed.

Plans keep packed copies of weights, while users may write through a NumPy view at any time. So
every writable view has a lease as its base, which slices of the view keep alive too. The version
changes when a lease starts and when anything else writes; while a lease lasts, the version
cannot be trusted at all.

Most leases only read. Freed results can be computed again only from inputs that are as they were,
so the first lease after a pass has read a storage takes a checksum, which tells the two apart.

A storage may also wait for work that has been put off (`deferral.py`). Each method that reads or
writes has that work done first.
"""

from __future__ import annotations

import functools
import itertools
import weakref
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from nevel.base import settings
from nevel.base.errors import GraphError
from nevel.base.lazy import torch
from nevel.engine.array.blocks import FLOAT, Block, Lease, allocate
from nevel.engine.array.deferral import before_reading, before_writing, this_thread, waiting

tick = itertools.count().__next__
"""The clock of all storages and passes. No two storages have the same version."""

_NOT_YET = 2**63
FREED = (
    "This array was freed by clear_buffer or clear_no_need_grad, and cannot be computed again. "
    "Set persistent=True on its variable to keep it."
)
UNNAMED = (
    "This array was freed because no name referred to its variable, and cannot be computed again. "
    "Keep the variable, or set persistent=True on it."
)
_LOST = "This array was never computed, because an error ended the functions that led up to it."


@functools.cache
def _numpy_dtype(dtype: torch.dtype) -> np.dtype:
    return np.dtype(str(dtype).removeprefix("torch."))


def _moved(tensor: torch.Tensor, device: str) -> torch.Tensor:
    if settings.pinned_uploads and tensor.is_cpu and device.startswith("cuda"):
        # From a copy, because the program may write to the original before the upload is over.
        staged = torch.empty_like(tensor, pin_memory=True).copy_(tensor)
        return staged.to(device, non_blocking=True)
    return tensor.to(device)


class Storage:
    """`size` elements of one dtype on one device, shared by every reshape of an array."""

    __slots__ = (
        "__weakref__",
        "_block",
        "_checksum",
        "_parts",
        "_pending",
        "_untyped",
        "_whole",
        "arrays",
        "cleared",
        "dtype",
        "held",
        "size",
        "source",
        "steady",
        "version",
        "watched",
        "written",
        "zeroing",
    )

    def __init__(self, size: int) -> None:
        self.size = size
        self.dtype: np.dtype | None = None
        self.version = self.written = tick()
        self.watched = False
        """Whether a pass has read it since the last lease ended."""
        self._checksum: int | None = None
        """That of the content at the time `written`. Without one, a lease counts as a write."""
        self.held = False
        """Whether the program has given it to a variable, so that no pass may free it."""
        self.zeroing = False
        """Whether it was zeroed and not touched since. Solvers skip such a gradient."""
        self.cleared = False
        self.steady = False
        """Whether it holds a parameter, so that what plans derive from it is worth keeping."""
        self.source: Callable[[], Any] | None = None
        """A weak reference to what can `refill()` the content, should it be read after `clear`."""
        self.arrays: list[weakref.ref[Any]] | None = None
        """All the arrays over it, from the time that there is more than one."""
        self._parts: tuple[tuple[weakref.ref[Storage], int], ...] = ()
        """The storages that live in this one, and where each starts."""
        self._whole: Storage | None = None
        self._untyped = False
        """Whether it has parts but has only been filled, so that a part may choose the dtype."""
        self._block: Block | None = None
        self._pending: Any = 0
        """A number or borrowed array that is the real content, to be copied in on first use.

        A string says why there is none.
        """

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles get the values, and nothing that refers to this memory."""
        content = None if self.dtype is None and self._pending == 0 else self.read()
        return _rebuilt, (self.size, content, self.zeroing, self.steady)

    @property
    def read_dtype(self) -> np.dtype:
        """The dtype that `read` would give."""
        return FLOAT if self.dtype is None else self.dtype

    def dtype_for(self, computed: np.dtype) -> np.dtype:
        """The dtype in which it stores a result. A narrowed array stays half or float."""
        if self._whole is None or self._outermost._untyped:
            return computed
        return self.read_dtype if self.read_dtype in (np.float16, FLOAT) else computed

    @property
    def leased(self) -> bool:
        return self._block is not None and self._block.token() is not None

    @property
    def anchored(self) -> bool:
        return self._block is not None and self._block.anchor is not None

    @property
    def lazy(self) -> bool:
        """Whether the content is a fill that has not happened yet."""
        return isinstance(self._pending, int | float)

    @property
    def blank(self) -> bool:
        """Whether it has never been given values. A fill with a number leaves a float pending."""
        return isinstance(self._pending, int) and not (self.zeroing or self.cleared)

    @property
    def device(self) -> str:
        return "cpu" if self._block is None else self._block.device

    @property
    def address(self) -> int:
        """Where the array that `read`, `modify` or `overwrite` last returned begins."""
        assert self._block is not None
        return self._block.address

    # Lazy changes

    def settle(self) -> None:
        """Have all deferred work done that reads or writes it."""
        if waiting:
            before_writing(self)

    def expect(self, dtype: np.dtype) -> None:
        """Be a new result that deferred work is going to write."""
        self.dtype, self._pending = dtype, _LOST

    def fill(self, value: float, zeroing: bool = False) -> None:
        if waiting:
            before_writing(self)
        if self.leased and not self.anchored:
            self._block = None
        self._changed(pending=value)
        if self.anchored:
            self._fill_in_place()
        self.zeroing = zeroing

    def _fill_in_place(self) -> None:
        block: Any = self._block
        if block.device == "cpu":
            self.read()
        else:
            block.tensor.fill_(self._pending)
            self._pending = None

    def clear(self) -> None:
        self.free()
        self._pending = 0

    def free(self, reason: str = FREED) -> None:
        """Clear it for a pass. A read then has it computed again or raises, and finds no zeros."""
        if self._whole is not None:
            raise GraphError("A narrowed array cannot be cleared: its memory is another array's.")
        if waiting and not this_thread.is_running:
            before_writing(self)
        self._block = self.dtype = self._checksum = None
        self._pending, self.zeroing, self.cleared = reason, False, True
        self.version = self.written = tick()

    def withhold(self, reason: str) -> None:
        """Make reading an error until something is written."""
        self.settle()
        self._changed(pending=reason)

    def leave_views(self) -> None:
        """Move to other memory, so that the views which a program holds keep their values.

        They do when a GPU computes, and programs for one rely on it: `losses.append(loss.d)`.
        """
        if self.leased and not self.anchored:
            content, self._block = self.read(), None
            self._reserve(content.dtype)[...] = content
            self.version = tick()

    def borrow(self, array: np.ndarray) -> None:
        """Take the content of `array`, which has any strides, only if someone asks for it."""
        if waiting:
            before_writing(self)
        if settings.cpu_stands_in:
            self.leave_views()
        if self.leased:
            self.overwrite(array.dtype).reshape(array.shape)[...] = array
        else:
            self._block, self.dtype = None, array.dtype
            self._changed(pending=array)

    def end_loan(self) -> None:
        """Stop relying on a plan's memory."""
        if isinstance(self._pending, np.ndarray):
            self.read()

    # On the host

    def read(self) -> np.ndarray:
        """The content as a flat array, which the caller must not write to."""
        if waiting:
            before_reading(self)
        if self.cleared and self.source is not None and (producer := self.source()):
            producer.refill()
        if (pending := self._pending) is not None:
            if isinstance(pending, str):
                raise GraphError(pending)
            host = self._reserve(self.read_dtype)
            if isinstance(pending, np.ndarray):
                host.reshape(pending.shape)[...] = pending
            else:
                host[...] = np.asarray(pending).astype(host.dtype)
            self._pending = None
        block: Any = self._block
        if block.host is None:
            host = block.tensor.cpu().numpy().reshape(-1)
            if block.device != "cpu":
                return host
            block.host = host
        return block.host

    @property
    def is_expected(self) -> bool:
        return self._pending is _LOST

    @property
    def is_unnamed(self) -> bool:
        """Whether it was freed for want of a name, and not by a flag."""
        return self._pending is UNNAMED

    @property
    def borrowed(self) -> np.ndarray | None:
        """What `borrow` was given, if nothing has asked for the content since."""
        return self._pending if isinstance(self._pending, np.ndarray) else None

    def block_of(self, dtype: np.dtype) -> Block | None:
        """The memory that `read` would give, if that takes no work and has the type `dtype`."""
        if waiting and not this_thread.is_running:
            before_reading(self)
        block = self._block
        if self._pending is not None or self.dtype is not dtype:
            return None
        return block if block is not None and block.host is not None else None

    def idle_block(self, dtype: np.dtype) -> Block | None:
        """Memory that may be written ahead of `take`, because the content is only a lazy fill."""
        block = self._block
        if block is None or block.host is None or self.dtype is not dtype:
            return None
        return block if self.lazy and block.token() is None else None

    def take(self, block: Block) -> None:
        """`adopt` for a block that is fresh, or was idle."""
        host: Any = block.host
        if waiting and not this_thread.is_running:
            before_writing(self)
        if self._block is block or (
            self._block is None and self._whole is None and not self._parts
        ):
            self._block, self.dtype = block, host.dtype
            self._changed()
        else:
            self.adopt(host, "cpu")

    def modify(self, dtype: np.dtype | None = None) -> np.ndarray:
        """The content, for the caller to change at once. A new dtype is taken for good."""
        if waiting:
            before_writing(self)
        if self._parts or self._whole is not None:
            self._choose_dtype(dtype)
        host = self.read()
        block: Any = self._block
        if block.device != "cpu" or (dtype is not None and dtype != host.dtype):
            old, host = host, self._reserve(host.dtype if dtype is None else dtype)
            np.copyto(host, old, casting="unsafe")
        self._changed()
        return host

    def overwrite(self, dtype: np.dtype = FLOAT) -> np.ndarray:
        """Memory for the caller to fill at once: the same as before, if the dtype is."""
        if waiting:
            before_writing(self)
        if self._parts or self._whole is not None:
            self._choose_dtype(dtype)
        host = self._reserve(dtype)
        self._changed()
        return host

    def lease(self, shape: tuple[int, ...], dtype: np.dtype | None = None) -> np.ndarray:
        """A writable view that the caller may keep. A new dtype is taken for good."""
        if waiting:
            before_writing(self)
        if self.cleared:
            self.read()  # which may compute it again, and so watch it
        if self.watched:
            self._take_checksum()
            self.watched = False
        history, earlier = (self.written, self._checksum), self.dtype
        host = self.modify(dtype)
        if history[1] is not None and self.dtype == earlier:
            self.written, self._checksum = history
        block: Any = self._block
        if not self.size:
            return host.reshape(shape)
        if block.shape != shape:
            block.describe(shape, host.dtype)
        return np.asarray(Lease(block))

    # Whether it has changed

    def watch(self, closely: bool) -> None:
        """Note that a pass reads it. A lease that is open already is only followed `closely`."""
        if not self.leased:
            if not self.watched:
                self.watched, self.version = True, tick()  # by now, every lease has ended
                self.written = min(self.written, self.version)
        elif closely and self.device == "cpu":
            self._take_checksum()
        else:
            self._checksum, self.written = None, _NOT_YET

    def unchanged_since(self, time: int) -> bool:
        if self._checksum is not None:
            self._take_checksum()
        return self.written <= time and (self._checksum is not None or not self.leased)

    def _take_checksum(self) -> None:
        checksum = zlib.crc32(self.read().data)
        if checksum != self._checksum and not self.watched:
            self.written = tick()
        elif self._checksum not in (None, checksum):
            self.written = self.version
        self._checksum = checksum

    # Shared for good

    def hold(self) -> None:
        self.held = True
        if self._whole is not None:
            self._whole.hold()

    def anchor(self) -> None:
        """Keep the present memory in use, because something else will write to it unseen."""
        assert self._block is not None
        self._block.anchor = self._block.claim()
        self._changed()

    def share(self, memory: np.ndarray | torch.Tensor) -> None:
        """Live in contiguous memory that belongs to something else."""
        self.settle()
        if isinstance(memory, np.ndarray):
            self._block, self.dtype = Block(memory.reshape(-1), None, "cpu"), memory.dtype
        else:
            self._block = Block(None, memory, str(memory.device))
            self.dtype = _numpy_dtype(memory.dtype)
        self.anchor()

    def part(self, start: int, size: int) -> Storage:
        """A storage that lives in this one, and follows it to any other dtype."""
        self.settle()
        outermost = self._outermost
        untyped = outermost._untyped or outermost.lazy
        part, host = Storage(size), self.modify()
        part._whole, outermost._untyped = self, untyped
        self._parts = (*(each for each in self._parts if each[0]()), (weakref.ref(part), start))
        self.anchor()
        part.share(host[start : start + size])
        return part

    @property
    def _outermost(self) -> Storage:
        return self if self._whole is None else self._whole._outermost

    def _choose_dtype(self, dtype: np.dtype | None) -> None:
        if (outermost := self._outermost)._untyped:
            outermost._untyped = False
            outermost.modify(dtype)

    def _move_parts(self, host: np.ndarray) -> None:
        for reference, start in self._parts:
            if part := reference():
                self.anchor()
                part.share(window := host[start : start + part.size])
                part._move_parts(window)

    # As a tensor

    def tensor(self, shape: tuple[int, ...], device: str) -> torch.Tensor:
        """The content in its own dtype, which the caller must not write to."""
        if waiting:
            before_reading(self)
        block = self._block
        if self._pending is not None or block is None or block.tensor is None:
            host, block = self.read(), self._block
            assert block is not None
            if block.tensor is None:
                block.tensor = torch.from_numpy(host).view(shape)
        tensor = block.tensor
        if block.device != device:
            tensor = _moved(tensor, device)
            if not self.leased:
                self._block = Block(None, tensor, device)
                self.version = tick()
        return tensor if tensor.shape == shape else tensor.view(shape)

    def adopt(self, tensor: np.ndarray | torch.Tensor, device: str) -> None:
        """Take as the content a contiguous array or tensor that nothing else refers to."""
        if waiting:
            before_writing(self)
        if settings.cpu_stands_in or device != "cpu":
            self.leave_views()
        if isinstance(tensor, np.ndarray):
            if self.leased or self._parts or self._whole is not None:
                self.overwrite(self.dtype_for(tensor.dtype))[...] = tensor.reshape(-1)
            else:
                self._block, self.dtype = Block(tensor.reshape(-1), None, "cpu"), tensor.dtype
                self._changed()
            return
        dtype = _numpy_dtype(tensor.dtype)
        if self._parts or self._whole is not None:
            self._choose_dtype(dtype)
            dtype = self.dtype_for(dtype)
            self._reserve(dtype)
        block = self._block
        if block is not None and self.leased and dtype == self.dtype:
            self._pending = None
            self.tensor((self.size,), block.device).copy_(tensor.view(-1))
        else:
            self._block, self.dtype = Block(None, tensor, device), dtype
        self._changed()

    def _reserve(self, dtype: np.dtype) -> np.ndarray:
        block = self._block
        alike = dtype is self.dtype or dtype == self.dtype  # the first test is far quicker
        if block is None or not alike or block.device != "cpu":
            if self._whole is not None:
                raise GraphError(f"A narrowed array cannot change from {self.dtype} to {dtype}.")
            self._block, self.dtype = Block(host := allocate(self.size, dtype), None, "cpu"), dtype
            self._move_parts(host)
            return host
        if block.host is None:
            assert block.tensor is not None
            block.host = block.tensor.numpy().reshape(-1)
        return block.host

    def _changed(self, pending: Any = None) -> None:
        self._pending = pending
        self.zeroing = self.cleared = False
        self.version = self.written = tick()
        self._checksum = None


def _rebuilt(size: int, content: np.ndarray | None, zeroing: bool, steady: bool) -> Storage:
    storage = Storage(size)
    if content is not None:
        storage.overwrite(content.dtype)[...] = content
    storage.zeroing, storage.steady = zeroing, steady
    return storage
