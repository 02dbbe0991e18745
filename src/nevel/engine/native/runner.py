"""Runs a list of kernels, each on all threads, in one call from Python.

The calling thread posts one launch at a time on the pool's board. Each thread starts on its own
share of the tasks, which keeps its data in its own cache from one kernel to the next, and then
helps with the other shares. A launch is over when all tasks are done, not when all threads have
come by, so a worker that is asleep or has lost its core between two tasks holds nobody up.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nevel.base import threads
from nevel.engine.array.blocks import address_of
from nevel.engine.native import ir, pool
from nevel.engine.native.builder import Builder, Index, Int, raw
from nevel.engine.native.compiler import Code, load_function
from nevel.engine.native.ir import INT32, INT64
from nevel.engine.native.pool import FINISHED, POST, TAKEN, Seat, Services, cursor_of, seat_of
from nevel.engine.native.target import host

PARALLEL_COST = 10_000
"""Below this many cycles, sharing a kernel out costs more than it saves."""

_WAKING_COST = 40_000  # the same for a whole program, whose threads may be asleep
_BITES = 16  # a share is taken in this many pieces
_PATIENCE = 2000  # turns of a waiting thread, after which it offers its core at each turn
_WAKEFULNESS = 4000  # turns after which a worker sleeps: about a millisecond


class Launch(NamedTuple):
    body: int
    """The address of a `Code`."""
    operands: int
    """The address of an array of addresses."""
    tasks: int
    cost: int


class _Row(NamedTuple):
    """One launch in the table that the runner walks."""

    body: Any
    operands: Any
    tasks: Any
    most_threads: Any


class _Post(NamedTuple):
    """The launch on the board."""

    end: Any
    """The count of finished tasks once it is over, or 0 while the other words are being written."""
    body: Any
    operands: Any
    tasks: Any
    shares: Any


def program(
    launches: Sequence[Launch] | np.ndarray, most_threads: int | None = None
) -> Callable[[], None]:
    """A function that runs `launches` in order. Their code and operands must outlive it."""
    return _Launches(np.array(launches, np.int64).reshape(-1, 4), most_threads).run


class _Launches:
    def __init__(self, table: np.ndarray, most_threads: int | None) -> None:
        """The rows of `table` are launches, and become `_Row`s."""
        tasks, cost = table[:, 2], table[:, 3]
        shared = (cost > PARALLEL_COST) & (tasks > 1)
        self._threads = most_threads if cost @ shared > _WAKING_COST else 1
        table[:, 3] = np.where(shared, tasks, 1)
        self._table = table
        self._run = functools.partial(_runner(), address_of(table), len(table))

    def run(self) -> None:
        count, team = self._threads or threads.own.count or threads.count(), pool.current
        if team.size < count:
            team.grow(count, _worker().address)
        self._run(team.board, count)


@functools.cache
def _runner() -> Callable[..., None]:
    return load_function("runner", _generate_runner, host()).function(*[ctypes.c_int64] * 4)


@functools.cache
def _worker() -> Code:
    """Workers never leave this code, so it is kept for good."""
    return load_function("worker", _generate_worker, host())


class _Words(Builder):
    """A builder for code that sees memory as 64-bit words at integer addresses."""

    def __init__(self, parameters: int) -> None:
        super().__init__([INT64] * parameters, lanes=1)
        self.parameters = [Int(self.code, each) for each in self.code.parameters]

    def word(self, address: Int) -> ir.Value:
        return self.code.cast("inttoptr", raw(address), ir.POINTER)

    def read(self, address: Int, record: Any) -> Any:
        return record(*(self.watch(address + i * 8) for i in range(len(record._fields))))

    def watch(self, address: Int) -> Int:
        """Read a word that other threads write, and see all that they wrote before it."""
        return self._integer(f"load atomic i64, {self.word(address)} seq_cst, align 8")

    def tell(self, address: Int, value: Index) -> None:
        """Write a word that other threads watch."""
        self.code.do(f"store atomic {raw(value)}, {self.word(address)} release, align 8")

    def swap(self, address: Int, value: Index) -> Int:
        """Write a word and return what it held. Later reads cannot overtake this."""
        return self._integer(f"atomicrmw xchg {self.word(address)}, {raw(value)} seq_cst")

    def add_to(self, address: Int, value: Int) -> None:
        """Add to a word that other threads watch, and add to as well."""
        self._integer(f"atomicrmw add {self.word(address)}, {raw(value)} release")

    def replace(self, address: Int, expected: Int, value: Int) -> ir.Value:
        """Write a word if it holds what is `expected`, and tell whether it did."""
        operands = f"{self.word(address)}, {raw(expected)}, {raw(value)}"
        both = self.code.compute("{i64, i1}", f"cmpxchg {operands} monotonic monotonic")
        return self.code.compute(ir.BIT, f"extractvalue {both}, 1")

    def _integer(self, instruction: str) -> Int:
        return Int(self.code, self.code.compute(INT64, instruction))

    def call(self, address: Int, *arguments: Int | ir.Value) -> None:
        values = [each.value if isinstance(each, Int) else each for each in arguments]
        self.code.call(ir.VOID, self.word(address), values)

    def wait(self, turns: Int, services: Services) -> None:
        """One turn of a loop that waits. Soon it offers the core to any thread that needs it."""
        self.pause()
        with self.when(turns > _PATIENCE):
            self.call(services.give_way)

    def pause(self) -> None:
        """Tell the core that this thread only waits, so that its twin may have the resources."""
        # On most ARM cores `yield` does nothing, while a barrier waits about as long as `pause`.
        if host().triple.startswith("x86"):
            self.code.intrinsic(ir.VOID, "x86.sse2.pause")
        else:
            self.code.intrinsic(ir.VOID, "aarch64.isb", ir.Constant(INT32, 15))

    @contextlib.contextmanager
    def forever(self) -> Iterator[tuple[Int, Callable[[Any], None]]]:
        """A loop. It gives the count of its turns, and a function that can end it."""
        code, before = self.code, self.code.block
        start, end = code.new_block(), code.new_block()
        code.jump(start)
        code.block = start
        turns = code.phi(INT64)
        turns.takes(raw(0), before)

        def go_on_if(condition: Any) -> None:
            code.branch(condition, rest := code.new_block(), end)
            code.block = rest

        yield Int(code, turns), go_on_if
        turns.takes(code.apply("add", turns, raw(1)), code.block)
        code.jump(start)
        code.block = end


def _generate_runner() -> ir.Function:
    b = _Words(4)
    table, launches, board, count = b.parameters

    def rows() -> Iterator[_Row]:
        return (b.read(table + i * (8 * len(_Row._fields)), _Row) for i in b.loop(launches))

    # A thread that finds the pool taken by another runs its program alone.
    with b.when(count > 1), b.when(b.swap(board + TAKEN, 1) < 1):
        for row in rows():
            shares = count.at_most(row.most_threads)
            with b.when(shares > 1):
                _generate_sharing(b, board, row, shares)
            with b.when(shares < 2):
                b.call(row.body, row.operands, raw(0), row.tasks)
        b.tell(board + TAKEN, 0)
        b.code.leave()
    for row in rows():
        b.call(row.body, row.operands, raw(0), row.tasks)
    b.code.leave()
    return b.code


def _generate_sharing(b: _Words, board: Int, row: _Row, shares: Int) -> None:
    """Post a launch, wake the workers that it has shares for, and work until it is over."""
    services = b.read(board, Services)
    post = _Post(b.watch(board + FINISHED) + row.tasks, row.body, row.operands, row.tasks, shares)
    for index, word in enumerate(post._replace(end=0)):
        b.tell(board + POST + index * 8, word)
    b.swap(board + POST, post.end)
    for number in b.loop(shares, 1):
        seat = b.read(place := seat_of(board, number), Seat)
        with b.when(seat.asleep > 0), b.when(b.swap(place, 0) > 0):
            b.call(services.release, seat.lock)
    _generate_work(b, board, post, b.integer(0))
    with b.forever() as (turns, go_on_if):
        go_on_if(b.watch(board + FINISHED) < post.end)
        b.wait(turns, services)


def _generate_worker() -> ir.Function:
    b = _Words(1)
    (place,) = b.parameters
    _, lock, board, own = b.read(place, Seat)
    services, last_end = b.read(board, Services), b.scratch(1, np.dtype(np.int64))

    def is_wanted() -> Any:
        post = b.read(board + POST, _Post)
        return b.all(post.end > last_end.load_integer(), own < post.shares)

    b.code.store(raw(0), last_end.value)
    with b.forever():
        with b.forever() as (turns, go_on_if):
            go_on_if(b.code.negate(is_wanted()))
            b.wait(turns, services)
            with b.when(turns > _WAKEFULNESS):
                # A launch that was posted just before this swap has not woken it, so it looks
                # once more. If a caller has cleared the flag, that caller's release is on its way.
                b.swap(place, 1)
                with b.when(is_wanted()):
                    go_on_if(b.swap(place, 0) < 1)
                b.call(services.acquire, lock, ir.Constant(INT32, 1))
                go_on_if(ir.Constant(ir.BIT, False))
        post = b.read(board + POST, _Post)
        is_whole = b.code.compare("icmp eq", raw(b.watch(board + POST)), raw(post.end))
        with b.when(b.all(post.end > 0, is_whole, own < post.shares)):
            b.code.store(raw(post.end), last_end.value)
            _generate_work(b, board, post, own)
    b.code.leave()
    return b.code


def _generate_work(b: _Words, board: Int, post: _Post, own: Int) -> None:
    """Take bites of each share until it is gone, starting with the share `own`.

    A cursor counts the tasks of all launches and only rises. So a thread that comes late finds it
    past the end of its launch, and touches neither code nor operands, which may be gone by then.
    """
    earlier = post.end - post.tasks
    bite = (post.tasks // (post.shares * _BITES)).at_least(1)
    for turn in b.loop(post.shares):
        share = (own + turn) % post.shares
        cursor = cursor_of(board, share)
        start, end = (earlier + post.tasks * each // post.shares for each in (share, share + 1))
        with b.forever() as (_, go_on_if):
            first = (seen := b.watch(cursor)).at_least(start)
            go_on_if(first < end)
            last = (first + bite).at_most(end)
            with b.when(b.replace(cursor, seen, last)):
                b.call(post.body, post.operands, first - earlier, last - earlier)
                b.add_to(board + FINISHED, last - first)
