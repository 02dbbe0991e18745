"""Cuts a list of functions into stretches that are likely to come again.

A loop that the program has unrolled shows itself by using a parameter once more in the same way. A
cut there makes all of its turns alike, however many there are.
"""

from __future__ import annotations

import enum
import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any

from nevel.engine.array import Storage
from nevel.engine.array.context import HOST
from nevel.graph.holder import Buffers
from nevel.graph.nodes import Function
from nevel.ops.call import Call
from nevel.ops.exactness import CONVOLUTIONS

MOST_WITHOUT_PARAMETER = 32
"""So many functions in a row may be a loop too, which has no parameter to show it."""

MOST_INPUTS, MOST_OUTPUTS = 6, 4
"""A function with more probably joins or splits a sequence, and so is a stretch of its own."""

TURNS, SMALL_TURN = 4, 2**14
"""Starting a plan costs more than a small turn's arithmetic, so this many such turns share one.
A turn is small if its first function makes at most that many numbers."""


class _Kind(enum.Enum):
    ORDINARY = enum.auto()
    PECULIAR = enum.auto()
    """Its plan depends on the contents or the dtype of an input."""
    WIDE = enum.auto()
    UNFUSIBLE = enum.auto()


_ALONE = _Kind.WIDE, _Kind.UNFUSIBLE


class _Piece:
    """The functions between two cuts."""

    __slots__ = ("fusible", "is_turn", "learns", "nodes", "peculiar")

    def __init__(self, fusible: bool, is_turn: bool) -> None:
        self.nodes: list[Function] = []
        self.peculiar: list[Function] = []
        self.fusible, self.is_turn, self.learns = fusible, is_turn, False


class Stretch:
    __slots__ = (
        "fusible",
        "is_turn",
        "learns",
        "members",
        "nodes",
        "peculiar",
        "results",
        "wiring",
    )

    def __init__(self, first: _Piece, *others: _Piece) -> None:
        self.fusible, self.is_turn = first.fusible, first.is_turn
        self.learns = first.learns
        """Whether it reads a parameter."""
        self.nodes, self.peculiar = first.nodes, first.peculiar
        for piece in others:
            self.nodes += piece.nodes
            self.peculiar += piece.peculiar

        members: dict[Buffers, int] = {}
        results: list[Buffers] = []
        wiring: list[Any] = []
        for node in self.nodes:
            wiring.append(node.call)
            for variable in node._inputs:
                need = variable.inherited if variable._need_grad is None else variable._need_grad
                number = members.setdefault(variable.buffers, len(members))
                wiring += number, need, need and variable._parent is None
            for result in node.results:
                results.append(result)
                wiring.append(members.setdefault(result, len(members)))
        self.results = results
        self.members = members
        """A number for each input and output of its functions."""
        self.wiring = wiring
        """For each function: its `Call`, the number and flags of each input, and its outputs."""

    @property
    def storages(self) -> list[Storage]:
        """The data of its members."""
        return [each.data.storage for each in self.members]


def cut(nodes: Iterable[Function], by_layer: bool = False) -> list[Stretch]:
    """`by_layer` also ends a stretch after each function that has a parameter."""
    stretches: list[Stretch] = []
    for length, alike in itertools.groupby(_pieces(nodes, by_layer), _length_of_small_turn):
        pieces = list(alike)
        joined = len(pieces) - len(pieces) % TURNS if length and not by_layer else 0
        stretches += [Stretch(*pieces[at : at + TURNS]) for at in range(0, joined, TURNS)]
        stretches += map(Stretch, pieces[joined:])
    return stretches


def _length_of_small_turn(piece: _Piece) -> int:
    """0 for any other piece."""
    if not (piece.is_turn and piece.fusible):
        return 0
    is_small = math.prod(piece.nodes[0].call.output_shapes[0]) <= SMALL_TURN
    return len(piece.nodes) if is_small else 0


def _pieces(nodes: Iterable[Function], by_layer: bool) -> list[_Piece]:
    pieces: list[_Piece] = []
    uses: set[tuple[object, Buffers]] = set()
    ordinary, room = _Kind.ORDINARY, 0  # for further functions in the last piece
    for node in nodes:
        use = None
        for variable in node._inputs:
            if variable._parent is not None:
                continue
            if variable._need_grad or variable.buffers.data.storage.steady:
                use = node.op, variable.buffers
                break
        kind = _kind_of(node.call) if node.place == HOST else _Kind.UNFUSIBLE
        if use or kind is not ordinary or not room:
            turns, alone = use in uses, kind in _ALONE
            if turns:
                pieces[-1].is_turn = True
            if turns or alone or not room:
                pieces.append(piece := _Piece(kind is not _Kind.UNFUSIBLE, turns))
                room = MOST_WITHOUT_PARAMETER
                uses.clear()
            if use:
                uses.add(use)
                piece.learns, room = True, 1 if by_layer else MOST_WITHOUT_PARAMETER
            if kind is not ordinary and piece.fusible:
                piece.peculiar.append(node)
            if alone:
                room = 1
        room -= 1
        piece.nodes.append(node)
    return pieces


@functools.lru_cache(maxsize=2048)
def _kind_of(call: Call) -> _Kind:
    if not call.fusible:
        return _Kind.UNFUSIBLE
    if len(call.inputs) > MOST_INPUTS or len(call.output_shapes) > MOST_OUTPUTS:
        return _Kind.WIDE
    is_peculiar = call.checks or call.op.dtype == "same" or call.op.name in CONVOLUTIONS
    return _Kind.PECULIAR if is_peculiar else _Kind.ORDINARY
