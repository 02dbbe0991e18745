"""Runs a graph one function at a time. This is the definition that every plan is tested against."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nevel.array import NdArray
from nevel.base.logger import logger
from nevel.graph import walk
from nevel.graph.hooks import Hook, Hooks, Listener

if TYPE_CHECKING:
    from nevel.graph.function import Function
    from nevel.graph.variable import Variable

_NO_HOOKS = Hooks([], [], [])


class Transient(NdArray):
    """An arriving gradient that was made for one pass, which may therefore free it."""

    __slots__ = ()


def forward(
    nodes: Sequence[Function], roots: Sequence[Variable], keep: walk.Keep, hooks: Hooks | None
) -> None:
    before, after, settled = hooks or _NO_HOOKS
    freed = walk.freed_in_forward(nodes, roots, keep)
    shapes_vary = False
    for node in nodes:
        if shapes_vary := shapes_vary or node.op.sized_by_data:
            node.refresh()
        _call(before, node)
        node.run_forward(node._inputs, node.results)
        _call(after, node)
        for storage in freed.get(node, ()):
            storage.clear()
        _call(settled, node)


def backward(
    root: Variable,
    seed: NdArray,
    clear_buffer: bool,
    hooks: Hooks | None,
    listener: Listener | None = None,
) -> None:
    before, after, settled = hooks or _NO_HOOKS
    completed = walk.completed_in_backward(root) if listener else {}
    own_gradient, root.buffers.grad = root.buffers.grad, seed
    reached = {root.buffers}  # leaves always accumulate; results only from their second write on
    try:
        for node in walk.backward_order(root):
            inputs, accumulate = node._inputs, []
            for variable in inputs:
                accumulate.append(variable._parent is None or variable.buffers in reached)
                if variable._parent is not None and variable.need_grad:
                    reached.add(variable.buffers)
            for result in node.results:
                if result not in reached:
                    result.grad.zero()
            needs = tuple([variable.need_grad for variable in inputs])
            for variable in walk.data_read(node, node.call.gradients(needs)):
                if variable.buffers.data.storage.cleared:
                    restore(variable, settled)
            _call(before, node)
            node.run_backward(inputs, node.results, accumulate)
            _call(after, node)
            for storage in walk.freed_in_backward(node, root) if clear_buffer else ():
                storage.clear()
            if clear_buffer and isinstance(seed, Transient) and not root.persistent:
                seed.clear()
            _call(settled, node)
            if listener is not None:
                for gradient in completed.get(node, ()):
                    listener(gradient)
    finally:
        root.buffers.grad = own_gradient


def _call(hooks: Sequence[Hook], node: Function) -> None:
    for hook in hooks:
        hook(node)


def restore(variable: Variable, settled: Sequence[Hook] = ()) -> None:
    """Compute freed data again, from the nearest data that is still there.

    Of the results on the way, those stay that a backward pass will read.
    """
    nodes = walk.forward_order([variable], lambda each: each.data.clear_called)
    freed = {result.data.storage for node in nodes[:-1] for result in node.results}
    freed = {storage for storage in freed if storage.cleared} - {variable.data.storage}
    for node in nodes:
        if node.need_grad:
            freed.difference_update(walk.read_in_backward(node))
    last_reader = {each.data.storage: node for node in nodes for each in node._inputs}
    for node in nodes:
        node.run_forward(node._inputs, node.results, replay=True)
        for storage in {each.data.storage for each in node._inputs} & freed:
            if last_reader[storage] is node:
                storage.clear()
        _call(settled, node)


def restore_for_reading(node: Function) -> None:
    """Answer a read of freed data, which programs make by accident, and must not fail."""
    _warn_once(node.name)
    try:
        restore(node.outputs[0])
    except RuntimeError as error:
        logger.warning("It reads as zeros, because that failed: %s", error)


@functools.cache
def _warn_once(name: str) -> None:
    logger.warning(
        "The output of %s was read after a clearing flag had freed it, so it is computed again "
        "from the current inputs and parameters. Set persistent=True on it to keep it.",
        name,
    )
