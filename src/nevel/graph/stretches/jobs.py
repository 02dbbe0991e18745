"""What a pass wants of a stretch. Jobs with the same wiring and circumstances share a plan.

A job's storages are its *slots*: first the data of each member of the stretch, and in a backward
pass then the gradient of each.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Set
from typing import Any

from nevel.base import settings
from nevel.engine.array import Storage
from nevel.graph import execute, walk
from nevel.graph.exactness import is_masked
from nevel.graph.holder import Buffers
from nevel.graph.nodes import Function, Variable
from nevel.graph.stretches.cutting import Stretch
from nevel.ops.exactness import CONVOLUTIONS


class Job:
    __slots__ = ("aliases", "checked", "circumstances", "storages", "stretch")

    def __init__(self, stretch: Stretch, storages: list[Any], checked: bool, *wishes: Any) -> None:
        self.stretch, self.storages = stretch, storages
        self.checked = checked
        """Whether all indices are known to be in order."""
        self.aliases: tuple[int, ...] | None = None
        """If some slots have the same storage, the first such slot for each."""
        present = list(filter(None, storages))
        if len(set(present)) < len(present):
            first: dict[object, int] = {}
            self.aliases = tuple([first.setdefault(x or i, i) for i, x in enumerate(storages)])
        self.circumstances = type(self), settings.winograd, self.aliases, checked, *wishes
        """All that a plan depends on besides the stretch's wiring."""
        if stretch.peculiar:
            self.circumstances += tuple(map(_peculiarity, stretch.peculiar))


def _peculiarity(node: Function) -> object:
    if node.op.dtype == "same":
        return node._inputs[0].buffers.data.storage.read_dtype
    return node.op.name in CONVOLUTIONS and is_masked(node)


class ForwardJob(Job):
    __slots__ = ("is_of_a_graph", "recorded", "saves", "spare")

    def __init__(self, stretch: Stretch, spare: Set[Storage], saves: bool, recorded: bool) -> None:
        storages = stretch.storages
        self.spare = tuple(map(spare.__contains__, storages))
        """For each member, whether nothing after the stretch reads it, unless it is a gradient."""
        self.saves = saves
        """Whether the data that gradients read must stay."""
        self.recorded = recorded
        self.is_of_a_graph = saves or not recorded
        """If not, it was recorded under `no_grad`, and nothing will be computed again."""
        super().__init__(stretch, storages, recorded, saves, self.spare)


class BackwardJob(Job):
    __slots__ = ("_freed", "arrived", "keeps", "zeroed")

    def __init__(
        self, stretch: Stretch, root: Variable, reached: Set[Buffers], clears: bool
    ) -> None:
        members, results = stretch.members, stretch.results
        self.arrived = tuple(map(reached.__contains__, members))
        """For each member, whether this pass has already written its gradient."""
        gradients: list[Any] = [each._grad for each in members]  # None until it is written
        zeroed, is_claimed = [], root.buffers in members
        for number, gradient in enumerate(gradients):
            if gradient is not None:
                gradients[number] = storage = gradient.storage
                is_claimed |= storage.held
                if storage.zeroing:
                    zeroed.append(number)
        self.zeroed = tuple(zeroed)
        """The members whose gradient has been zeroed, and not touched since."""
        self.keeps = (not clears,) * len(results)
        """For each result, whether its gradient must stay."""
        self._freed: list[Storage] | None = None if clears else []
        """None stands for the data and the gradient of every result."""
        if clears and (is_claimed or _has_claims(results)):
            self._sort_out(stretch, root)
            gradients = [each._grad and each._grad.storage for each in members]
        checked = not stretch.peculiar or all(map(_is_still_checked, stretch.peculiar))
        storages = stretch.storages + gradients
        super().__init__(stretch, storages, checked, self.keeps, self.arrived, self.zeroed)

    def _sort_out(self, stretch: Stretch, root: Variable) -> None:
        self._freed, keeps = [], []
        for node in stretch.nodes:
            (result, *others), gradient = node.results, node.results[0]._grad
            is_claimed = _has_claims([result]) or (gradient and gradient.storage.held)
            if others or is_claimed or result is root.buffers:
                self._freed += (freed := list(walk.freed_in_backward(node, root)))
                keeps += [each.grad.storage not in freed for each in node.results]
            else:
                self._freed.append(result.data.storage)
                keeps.append(False)
        self.keeps = tuple(keeps)

    def free(self) -> None:
        """What `walk.freed_in_backward` lists."""
        results = self.stretch.results
        for storage in [x.data.storage for x in results] if self._freed is None else self._freed:
            if not storage.cleared:
                storage.free()
        for result in itertools.compress(results, map(operator.not_, self.keeps)):
            result.free_grad()


def _has_claims(results: Iterable[Buffers]) -> bool:
    return True in [x.shared or x.may_outlive or x.data.storage.held for x in results]


def _is_still_checked(node: Function) -> bool:
    """Whether the indices that it reads are those that its forward pass has checked."""
    if (checks := node.call.checks) is None:
        return True
    arrays = [execute.array_read(node, read, node._inputs, ()) for read in checks.reads]
    return all(array.storage.unchanged_since(node.ran[1]) for array in arrays)
