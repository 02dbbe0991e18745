"""Recurrent layers. ONNX keeps the weights and biases for the input apart from the state's."""

from collections.abc import Sequence

from nevel.convert.errors import Refusal
from nevel.convert.onnx.importing.rules.table import Translation, rule
from nevel.convert.onnx.importing.values import (
    FLOAT,
    Value,
    apply,
    apply_all,
    concatenate,
    constant,
    stack,
)

_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 2, 3, 1]}
"""Where nevel's gates, (r, z, n) and (i, f, g, o), lie in ONNX's (z, r, n) and (i, o, f, g)."""


def _gates(kind: str, x: Value) -> Value:
    """`(directions, gates * hidden, ...)` with an axis for the gates, in nevel's order."""
    x = x.reshape(x.shape[0], len(_GATES[kind]), -1, *x.shape[2:])
    return concatenate([x.cut(1, gate, gate + 1) for gate in _GATES[kind]], 1)


def _merged_bias(kind: str, first: Value, second: Value) -> Value:
    if kind != "GRU":
        return first + second
    both = first.cut(1, 0, 2) + second.cut(1, 0, 2)
    return concatenate([both, first.cut(1, 2, 3), second.cut(1, 2, 3)], 1)


def _gru_resetting_first(x: Value, h: Value, w: Value, r: Value, bias: Value | None) -> list[Value]:
    """One direction of the GRU that nevel lacks, step by step. The weights have nevel's order."""

    def product(rows: Value, matrix: Value) -> Value:
        return apply("Affine", rows, matrix.move(-1, 0), base_axis=rows.ndim - 1)

    driven = product(x, w) if bias is None else product(x, w) + bias
    gating, mixing, states = r.cut(0, 0, 2), r.at(0, 2), []
    for step in range(x.shape[0]):
        terms = driven.at(0, step)
        gates = apply("Sigmoid", terms.cut(1, 0, 2) + product(h, gating))
        new = apply("Tanh", terms.at(1, 2) + product(gates.at(1, 0) * h, mixing))
        states.append(h := new + gates.at(1, 1) * (h - new))
    return [stack(states), h]


def _unrolled_gru(x: Value, h: Value, w: Value, r: Value, bias: Value | None) -> list[Value]:
    ys, finals = [], []
    for way, step in enumerate([1, -1][: h.shape[0]]):
        terms = h.at(0, way), w.at(0, way), r.at(0, way), bias and bias.at(0, way)
        y, final = _gru_resetting_first(x.cut(0, None, None, step), *terms)
        ys.append(y.cut(0, None, None, step))
        finals.append(final)
    return [concatenate(ys, 2), stack(finals)]


def _layer(kind: str) -> Translation:
    def layer(
        x: Value,
        w: Value,
        r: Value,
        b: Value | None = None,
        sequence_lens: list[int] | None = None,
        initial_h: Value | None = None,
        initial_c: Value | None = None,
        *,
        direction: str,
        activations: Sequence[str] = (),
        layout: int = 0,
        linear_before_reset: int = 0,
    ) -> list[Value]:
        x, order = x.move(0, layout), -1 if direction == "reverse" else 1
        (steps, batch, _), (ways, _, hidden) = x.shape, r.shape
        if any(length != steps for length in sequence_lens or ()):
            raise Refusal("sequences of different lengths are not supported")
        used = list(activations[: ways * len(_ACTIVATIONS[kind])])
        options = {"nonlinearity": "relu"} if kind == "RNN" and used == ["Relu"] * ways else {}
        if used and not options and used != _ACTIVATIONS[kind] * ways:
            raise Refusal(f"the activations {used} are not supported")
        zeros = constant(0, FLOAT).expand((ways, batch, hidden))
        given = [initial_h, initial_c][: 1 + (kind == "LSTM")]
        states = [zeros if state is None else state.move(0, layout) for state in given]
        w, r, x = _gates(kind, w), _gates(kind, r), x.cut(0, None, None, order)
        biases = [_gates(kind, b.reshape(ways, 2, -1).at(1, half)) for half in (0, 1)] if b else []

        if kind == "GRU" and not linear_before_reset:
            y, *finals = _unrolled_gru(x, states[0], w, r, biases[0] + biases[1] if b else None)
        else:
            matrix, bias = concatenate([w, r], -1), _merged_bias(kind, *biases) if b else None
            if kind == "RNN":
                matrix, bias = matrix.at(1, 0), bias and bias.at(1, 0)
            terms = [*(state.ranked(4) for state in states), matrix, bias and stack([bias])]
            y, *finals = apply_all(kind, x, *terms, bidirectional=ways == 2, **options)
        y = y.cut(0, None, None, order).reshape(steps, batch, ways, hidden)
        finals = [final.reshape(ways, batch, hidden).move(0, layout) for final in finals]
        return [y.transpose(1, 0, 2, 3) if layout else y.transpose(0, 2, 1, 3), *finals]

    return layer


for _kind in _GATES:
    rule(_kind, ignores=("hidden_size",))(_layer(_kind))
