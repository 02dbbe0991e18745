"""Stacks of recurrent layers, as one ONNX node for each layer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nevel.convert.onnx.exporting.rules.table import rule
from nevel.convert.onnx.exporting.tensors import Tensor, concatenate, constant, each, nodes, stack


def _gates(x: Tensor, order: Sequence[int | None]) -> Tensor:
    """`(directions, gates, ...)`, with the gates in ONNX's `order`, merged into the next axis."""
    zeros = constant(np.zeros(x.cut(1, 0, 1).shape))
    x = concatenate([zeros if gate is None else x.cut(1, gate, gate + 1) for gate in order], 1)
    return x.reshape(x.shape[0], -1, *x.shape[3:])


def _layers(
    kind: str,
    x: Tensor,
    states: Sequence[Tensor],
    weights: tuple[Tensor, Tensor | None, Tensor | None],
    orders: tuple[Sequence[int], Sequence[int | None]],
    dropout: float,
    **attributes: Any,
) -> list[Tensor]:
    """`orders` picks the gates of the weights, and the biases for the input and for the state."""
    (first, later, bias), (steps, batch, _) = weights, x.shape
    layers, directions, _, hidden = states[0].shape
    attributes |= {"hidden_size": hidden, "direction": ("forward", "bidirectional")[directions - 1]}
    finals = []
    for depth in range(layers):
        if depth and dropout:
            x = each("Dropout", x, dropout, constant(True))
        matrix = later[depth - 1] if later is not None and depth else first
        matrix = _gates(matrix.reshape(directions, len(orders[0]), hidden, -1), orders[0])
        w, r = matrix.cut(-1, 0, -hidden), matrix.cut(-1, -hidden, None)
        b = bias and _gates(bias[depth].reshape(directions, -1, hidden), orders[1])
        starts = [state[depth] for state in states]
        shapes = [(steps, directions, batch, hidden), *(start.shape for start in starts)]
        y, *final = nodes(kind, shapes, x, w, r, b, None, *starts, **attributes)
        x = y.move(1, 2).reshape(steps, batch, directions * hidden)
        finals.append(final)
    return [x, *map(stack, zip(*finals, strict=True))]


@rule("RNN")
def rnn(
    x: Tensor,
    h: Tensor,
    weight_l0: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    nonlinearity: str,
    dropout: float,
    training: bool,
) -> list[Tensor]:
    weights, orders = (weight_l0, weight, bias), ([0], [0, None])
    activations = [nonlinearity.capitalize()] * h.shape[1]
    return _layers("RNN", x, [h], weights, orders, dropout * training, activations=activations)


@rule("LSTM")
def lstm(
    x: Tensor,
    h: Tensor,
    c: Tensor,
    weight_l0: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    dropout: float,
    training: bool,
) -> list[Tensor]:
    gates = [0, 3, 1, 2]  # from i, f, g, o to i, o, f, g
    orders = gates, [*gates, *[None] * 4]
    return _layers("LSTM", x, [h, c], (weight_l0, weight, bias), orders, dropout * training)


@rule("GRU")
def gru(
    x: Tensor,
    h: Tensor,
    weight_l0: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    dropout: float,
    training: bool,
) -> list[Tensor]:
    gates = [1, 0, 2]  # from r, z, n to z, r, n
    weights, orders = (weight_l0, weight, bias), (gates, [*gates, None, None, 3])
    return _layers("GRU", x, [h], weights, orders, dropout * training, linear_before_reset=1)
