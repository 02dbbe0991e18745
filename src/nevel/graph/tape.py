"""Dynamic graphs, deferred: functions are recorded as they are built, and later run in stretches.

Nothing that a program can read shows the delay. A function draws its random numbers and checks its
indices at the call, and the storages have the tape run before its inputs change or its results are
read. What cannot be made safe in this way runs at once.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence

from nevel.base import settings
from nevel.engine.array import Storage, deferral
from nevel.engine.array.context import HOST
from nevel.engine.formula import FLOAT
from nevel.graph import collector, execute, naming, stretches
from nevel.graph.nodes import NEVER, Function

MOST_FUNCTIONS = 1024

LONG = 32
"""A tape with so many functions is about to start Python's cycle collector."""

MOST_ELEMENTS = 2**25
"""In the inputs that a tape keeps alive, not counting parameters."""


class _Tape(deferral.Deferred):
    def __init__(self) -> None:
        super().__init__()
        self.thread = threading.current_thread()
        self.nodes: list[Function] = []
        self.linked = True
        """Whether its functions make a graph, as they do except under `no_grad`."""
        self.elements = 0
        self.named = naming.Named()

    def work(self) -> None:
        nodes = [node for node in self.nodes if node.ran is NEVER]  # a Ctrl-C may have left some
        try:
            spare, named = naming.sort_results(nodes)
            stretches.forward(nodes, spare, self.linked, recorded=True)
        except Exception:
            # It would fail again at every read. The results that are missing say what happened.
            self.nodes, self.reads, self.writes = [], set(), set()
            raise
        finally:
            if len(nodes) < MOST_FUNCTIONS:  # or the graph goes on growing
                collector.resume()
        self.nodes, self.elements = [], 0
        if self.linked:
            self.named.add(named)
        else:
            for node in nodes:
                node.detach()


class _Own(threading.local):
    def __init__(self) -> None:
        self.tape = _Tape()
        for each in tuple(deferral.waiting):
            if isinstance(each, _Tape) and not each.thread.is_alive():
                each.run()  # or what it has left might wait for ever


_own = _Own()


def catch_up() -> None:
    """Run all that this thread has recorded."""
    if deferral.waiting:
        _own.tape.run()


def record(node: Function, linked: bool, may_wait: bool) -> None:
    """Have `node` computed by the time that anything could tell. It has its inputs and results."""
    call, storages = node.call, [variable.buffers.data.storage for variable in node._inputs]
    if call.is_view and may_wait:
        if storages[0] in _own.tape.writes:
            append(node, linked, ())
        else:
            _run(node, linked)  # which is no work
        return
    may_wait = may_wait and settings.tier is settings.Tier.NATIVE and node.place == HOST
    if not (may_wait and call.fusible and _keeps_to_floats(node, storages)):
        _run_at_once(node, linked)
        return
    if node.op.drawer is not None:
        node.redraw()
    execute.check(node, node._inputs)
    written = [storages[position] for effect in call.effects for position in effect.writes]
    for storage in written:
        storage.modify()  # its version and flags must tell of the change from now on
    for result, dtype in zip(node.results, call.result_dtypes, strict=True):
        result.data.storage.expect(FLOAT if dtype is None else dtype)
        written.append(result.data.storage)
    append(node, linked, written)


def _keeps_to_floats(node: Function, storages: Sequence[Storage]) -> bool:
    """Otherwise it may change an input's dtype, or refuse integers in ways that no check sees."""
    positions = (
        [0, *node.call.changed_inputs] if node.op.dtype == "same" else node.call.changed_inputs
    )
    return all(storages[position].read_dtype == FLOAT for position in positions)


def append(node: Function, linked: bool, written: Iterable[Storage]) -> None:
    """Put a fusible function on the tape, which has drawn its numbers and passed its checks."""
    tape, inputs, is_urgent = _own.tape, node._inputs, False
    if deferral.this_thread.is_running:  # this is a signal handler, or a finaliser
        execute.compute(node, inputs, node.results)
        return
    if tape.linked is not linked:
        tape.run()
        tape.linked = linked
    for variable in inputs:
        if (storage := variable.buffers.data.storage) not in tape.writes:
            is_urgent |= not _can_wait(tape, storage)
    with tape.lock:
        if not tape.nodes:
            tape.announce()
        tape.writes.update(written)
        tape.nodes.append(node)
        for variable in inputs:
            tape.reads.add(variable.buffers.data.storage)
            variable.buffers.readers += 1
    if is_urgent or (length := len(tape.nodes)) >= MOST_FUNCTIONS:
        tape.run()
    elif length == LONG:
        collector.put_off()


def _can_wait(tape: _Tape, storage: Storage) -> bool:
    """Make sure of an input from outside the tape. Tell whether it may be read later."""
    if storage in tape.reads:
        return True
    storage.read()  # it may be freed, lie in a plan's memory, or wait for another thread's tape
    tape.elements += 0 if storage.steady else storage.size
    return not storage.leased and tape.elements <= MOST_ELEMENTS


def _run_at_once(node: Function, linked: bool) -> None:
    catch_up()
    _run(node, linked)
    if linked:
        _own.tape.named.add([(node, position) for position in range(len(node.results))])


def _run(node: Function, linked: bool) -> None:
    if linked:
        node.run_linked()
        return
    try:
        node.run_forward(node._inputs, node.results)
    finally:
        node.detach()
