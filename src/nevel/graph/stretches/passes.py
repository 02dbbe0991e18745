"""The forward and the backward pass. Each leaves behind what the interpreter would."""

from __future__ import annotations

import collections
from collections.abc import Sequence, Set

from nevel.engine.array import NdArray, Storage
from nevel.engine.array.storage import FREED, UNNAMED, tick
from nevel.graph import execute, interpreter, walk
from nevel.graph.holder import Buffers
from nevel.graph.hooks import Listener
from nevel.graph.nodes import Function, Variable
from nevel.graph.stretches import families
from nevel.graph.stretches.cutting import Stretch, cut
from nevel.graph.stretches.families import Choice
from nevel.graph.stretches.jobs import BackwardJob, ForwardJob, Job


def forward(
    nodes: Sequence[Function],
    spare: Set[Storage],
    saves: bool,
    recorded: bool = False,
    at_once: bool = False,
) -> None:
    """Compute the results of `nodes`, which have their draws and checks behind them if `recorded`.

    The `spare` results are freed, or never made. With `saves`, those stay that gradients read.
    With `at_once`, no stretch waits for its plan.
    """
    families.memory.passes += 1
    stretches, unsaved = cut(nodes), set(spare)
    for stretch, last_use in zip(stretches, _last_uses(stretches, spare), strict=True):
        if not stretch.fusible:
            stretch.nodes[0].run_linked()
            unsaved.difference_update(walk.read_in_backward(stretch.nodes[0]) if saves else ())
        else:
            for node in () if recorded else stretch.nodes:
                if node.op.has_draw:
                    node.redraw()
            job = ForwardJob(stretch, last_use, saves, recorded)
            if (choice := families.choose(job, at_once)) is None:
                _interpret(job, last_use, unsaved)
            else:
                _run_forward(job, choice)
                unsaved.difference_update(map(job.storages.__getitem__, choice.plan.saved))
        for storage in last_use & unsaved:
            if not (storage.cleared or storage.held):
                storage.free(UNNAMED if recorded else FREED)


def _last_uses(stretches: Sequence[Stretch], spare: Set[Storage]) -> list[set[Storage]]:
    """For each stretch, the `spare` storages that no later one has to do with."""
    found, left = [], set(spare)
    for stretch in reversed(stretches):
        found.append(left.intersection(stretch.storages))
        left -= found[-1]
    return found[::-1]


def _interpret(job: ForwardJob, last_use: Set[Storage], unsaved: set[Storage]) -> None:
    nodes = job.stretch.nodes
    read = [[variable.buffers.data.storage for variable in node._inputs] for node in nodes]
    readers = collections.Counter([storage for storages in read for storage in storages])
    for node, storages in zip(nodes, read, strict=True):
        for storage in storages if job.is_of_a_graph else ():
            storage.watch(closely=True)
        start = tick()
        execute.compute(node, node._inputs, node.results)
        node.ran = start, tick()
        if job.saves and node.need_grad:
            unsaved.difference_update(walk.read_in_backward(node))
        for storage in storages:
            readers[storage] -= 1
            if not readers[storage] and storage in last_use and storage in unsaved:
                storage.free(UNNAMED if job.recorded else FREED)


def _run_forward(job: ForwardJob, choice: Choice) -> None:
    storages = _storages(job, choice)
    for slot in choice.plan.data if job.is_of_a_graph else ():
        if not storages[slot].watched:
            storages[slot].watch(closely=True)
    start, results = tick(), choice.run.compute(storages)

    def commit() -> None:
        choice.run.deliver(results, storages)
        ran = start, tick()
        for slot in choice.plan.made if job.recorded else ():
            storages[slot].written = start  # an unlinked copy that the stretch read has not changed
        for node in job.stretch.nodes:
            node.ran = ran

    try:
        commit()
    except KeyboardInterrupt:
        commit()  # half of it would have running statistics move again when the rest is done
        raise


def _storages(job: Job, choice: Choice) -> list[Storage]:
    if not (choice.plan.random or choice.scalars):
        return job.storages
    draws = [job.stretch.nodes[position].draw for position in choice.plan.random]
    return [*job.storages, *[draw.storage for draw in draws if draw is not None], *choice.scalars]


def backward(
    root: Variable, seed: NdArray, clears: bool, listener: Listener | None, at_once: bool = False
) -> None:
    families.memory.passes += 1
    order = walk.backward_order(root)
    completed = walk.completed_in_backward(root) if listener else {}
    reached = {root.buffers}
    with interpreter.Arriving(root, seed):
        for stretch in cut(order, by_layer=listener is not None):  # it listens between stretches
            job = BackwardJob(stretch, root, reached, clears) if stretch.fusible else None
            if not (job and _run_backward(job, reached, at_once)):
                for node in stretch.nodes:
                    interpreter.pass_back(node, root, reached, clears)
            if listener is not None:
                for node in stretch.nodes:
                    for gradient in completed.get(node, ()):
                        listener(gradient)


def _run_backward(job: BackwardJob, reached: set[Buffers], at_once: bool) -> bool:
    """Whether a plan has done it."""
    if (choice := families.choose(job, at_once)) is None:
        return False
    plan, members = choice.plan, list(job.stretch.members)
    # The interpreter knows what to do about data that is freed, or numbers that were never drawn.
    for slot in plan.data:
        if job.storages[slot].cleared:
            return False
    for position in plan.random:
        if job.stretch.nodes[position].draw is None:
            return False
    for slot in plan.gradients:
        if job.storages[slot] is None:
            job.storages[slot] = members[slot - len(members)].grad.storage
    storages = _storages(job, choice)
    choice.run.deliver(choice.run.compute(storages), storages)
    reached.update(map(members.__getitem__, plan.reached))
    job.free()
    return True
