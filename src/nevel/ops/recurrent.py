"""Stacks of recurrent layers, each run over a whole sequence.

With `T` steps, a batch of `B`, `I` input features, `H` hidden ones, `L` layers, `D` directions and
`G` gates, the shapes are these. The plain `rnn` has no axis for gates.

| Tensor | Shape |
|---|---|
| `x`, and the first output | `(T, B, I)` and `(T, B, D * H)` |
| `h`, `c`, and their final values | `(L, D, B, H)` |
| `weight_l0`, of the first layer | `(D, G, H, I + H)`: columns for the input, then for the state |
| `weight`, of the others, if any | `(L - 1, D, G, H, D * H + H)` |
| `bias` | `(L, D, 4, H)` |
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from nevel.base.errors import GraphError
from nevel.engine.array import Shape
from nevel.engine.formula import FLOAT
from nevel.engine.primitives import Library
from nevel.engine.scan import scan
from nevel.engine.vocabulary import concatenate, library_call, split, stack, where, zeros
from nevel.ops import streams
from nevel.ops.declare import Value, derived, op
from nevel.ops.shapes import expect_shape

NO_DROPOUT = derived(lambda: 0.0)
_OMIT = {"weight": lambda num_layers: num_layers == 1}


class Layout(NamedTuple):
    """The shapes of a stack's parameters."""

    weight_l0: Shape
    weight: Shape
    bias: Shape


def layout(x: Shape, h: Shape, gates: Shape, num_layers: int, bidirectional: bool) -> Layout:
    """Check a sequence and a state against each other. `gates` is the axis for them, if any."""
    if len(x) != 3 or 0 in x:
        raise GraphError(f"`x` has shape {x}, but needs 3 non-empty axes: steps, batch, features.")
    if num_layers < 1:
        raise GraphError(f"`num_layers` is {num_layers}, but must be at least 1.")
    directions = 1 + bool(bidirectional)
    if len(h) != 4 or h[:3] != (num_layers, directions, x[1]) or not h[3]:
        raise GraphError(
            f"`h` has shape {h}, but must have ({num_layers}, {directions}, {x[1]}, hidden size) "
            f"for {num_layers=}, {bidirectional=} and the batch of `x` {x}."
        )
    rows, hidden = (directions, *gates, h[3]), h[3]
    return Layout(
        (*rows, x[2] + hidden),
        (num_layers - 1, *rows, directions * hidden + hidden),
        (num_layers, directions, 4, hidden) if gates else (num_layers, directions, hidden),
    )


def _stack_shape(gates: Shape) -> Callable[..., list[Shape]]:
    def shape(
        x: Shape,
        h: Shape,
        weight_l0: Shape,
        weight: Shape | None,
        bias: Shape | None,
        num_layers: int,
        dropout: float,
        bidirectional: bool,
    ) -> list[Shape]:
        wanted = layout(x, h, gates, num_layers, bidirectional)
        if not 0 <= dropout < 1:
            raise GraphError(f"`dropout` is {dropout}, but must be at least 0 and less than 1.")
        if weight is None and num_layers > 1:
            raise GraphError(f"with {num_layers=} it needs a `weight` of shape {wanted.weight}.")
        given = zip(wanted._fields, (weight_l0, weight, bias), wanted, strict=True)
        for name, found, needed in given:
            expect_shape(name, found, needed, f"that follows from `x` {x} and `h` {h}")
        return [(*x[:2], h[1] * h[3]), h]

    return shape


def _masks_shape(x: Shape, h: Shape, dropout: float, training: bool) -> Shape:
    layers, directions, batch, hidden = h
    drops = training and dropout and layers > 1
    return (layers - 1, x[0], batch, directions * hidden) if drops else (0,)


def _masks(
    rng: np.random.RandomState, x: Shape, h: Shape, dropout: float, training: bool
) -> np.ndarray:
    """Dropout's factors for the output of each layer but the last, or none at all."""
    shape = _masks_shape(x, h, dropout, training)
    return (streams.uniform(rng, shape) < 1 - dropout) / (1 - dropout)


def _run(
    cell: Callable[..., Sequence[Value]],
    x: Value,
    states: Sequence[Value],
    weight_l0: Value,
    weight: Value | None,
    bias: Value | None,
    masks: Value,
    *extras: Value,
) -> tuple[Value, ...]:
    """Run each layer in each direction, with the products of its input for all steps at once.

    `cell(*states, from_input, matrix, *extras)` gives the next states, and then what the gradient
    should not have to compute again. Each of `extras` has axes for the layers and the directions.
    """
    (steps, batch, _), (_, directions, _, hidden) = x.shape, states[0].shape
    finals = []
    for depth, matrices in enumerate([weight_l0, *(weight or ())]):
        if depth and masks.size:
            x = x * masks[depth - 1]
        outputs = []
        for direction in range(directions):
            at, matrix = (depth, direction), matrices[direction].reshape(-1, x.shape[-1] + hidden)
            from_input = x.reshape(steps * batch, -1) @ matrix[:, :-hidden].mT
            if bias is not None:
                from_input = from_input + bias[at].reshape(-1)
            final, (output, *_) = scan(
                cell,
                [state[at] for state in states],
                [from_input.reshape(steps, batch, -1)],
                [matrix[:, -hidden:].mT, *(extra[at] for extra in extras)],
                reverse=direction == 1,
            )
            finals.append(final)
            outputs.append(output)
        x = concatenate(outputs, -1)
    return x, *(stack(each) for each in zip(*finals, strict=True))


def _gates(x: Value, count: int) -> list[Value]:
    return split(x, [x.shape[-1] // count] * count, -1)


def rnn_shape(
    x: Shape,
    h: Shape,
    weight_l0: Shape,
    weight: Shape | None,
    bias: Shape | None,
    num_layers: int,
    nonlinearity: str,
    dropout: float,
    bidirectional: bool,
) -> list[Shape]:
    if nonlinearity not in ("tanh", "relu"):
        raise GraphError(f"`nonlinearity` is {nonlinearity!r}, but must be 'tanh' or 'relu'.")
    return _stack_shape(())(x, h, weight_l0, weight, bias, num_layers, dropout, bidirectional)


@op("RNN", shape=rnn_shape, omit=_OMIT, draw_shape=_masks_shape)
def rnn(
    x: Value,
    h: Value,
    weight_l0: Value,
    weight: Value | None = None,
    bias: Value | None = None,
    num_layers: int = 1,
    nonlinearity: str = "tanh",
    dropout: float = NO_DROPOUT,
    bidirectional: bool = False,
    training: bool = True,
    *,
    draw: Value,
) -> tuple[Value, ...]:
    """`h = nonlinearity(W @ [x, h] + b)` at each step. Gives the last layer's `h`s and the state.

    `x` has the shape (steps, batch, features), and `h` (layers, directions, batch, hidden).
    `dropout` applies between layers. With `training=False` there is neither that nor a gradient.
    """

    def cell(h: Value, from_input: Value, matrix: Value) -> list[Value]:
        total = from_input + h @ matrix
        return [total.tanh() if nonlinearity == "tanh" else where(total <= 0, 0, total), total]

    return _run(cell, x, [h], weight_l0, weight, bias, draw)


def lstm_shape(
    x: Shape,
    h: Shape,
    c: Shape,
    weight_l0: Shape,
    weight: Shape | None,
    bias: Shape | None,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
) -> list[Shape]:
    shapes = _stack_shape((4,))(x, h, weight_l0, weight, bias, num_layers, dropout, bidirectional)
    expect_shape("c", c, h, "that of `h`")
    return [*shapes, c]


@op("LSTM", shape=lstm_shape, omit=_OMIT, draw_shape=_masks_shape)
def lstm(
    x: Value,
    h: Value,
    c: Value,
    weight_l0: Value,
    weight: Value | None = None,
    bias: Value | None = None,
    num_layers: int = 1,
    dropout: float = NO_DROPOUT,
    bidirectional: bool = False,
    training: bool = True,
    *,
    draw: Value,
) -> tuple[Value, ...]:
    """Long short-term memory: `c = f * c + i * g` and `h = o * tanh(c)` at each step.

    The gates come in the order i, f, g, o. The final `c` is a third output; see `rnn` for the rest.
    """

    def cell(h: Value, c: Value, from_input: Value, matrix: Value) -> list[Value]:
        i, f, g, o = _gates(from_input + h @ matrix, 4)
        i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
        c = f * c + i * g
        return [o * c.tanh(), c, i, f, g, o]

    return _run(cell, x, [h, c], weight_l0, weight, bias, draw)


@op("GRU", shape=_stack_shape((3,)), omit=_OMIT, draw_shape=_masks_shape)
def gru(
    x: Value,
    h: Value,
    weight_l0: Value,
    weight: Value | None = None,
    bias: Value | None = None,
    num_layers: int = 1,
    dropout: float = NO_DROPOUT,
    bidirectional: bool = False,
    training: bool = True,
    *,
    draw: Value,
) -> tuple[Value, ...]:
    """Gated recurrent units: `h = (1 - z) * n + z * h` at each step. See `rnn` for the rest.

    The gates come in the order r, z, n, where `n = tanh(Wx @ x + b2 + r * (Wh @ h + b3))` takes
    the last two of the four biases.
    """

    def cell(h: Value, from_input: Value, matrix: Value, b3: Value) -> list[Value]:
        (xr, xz, xn), (hr, hz, hn) = _gates(from_input, 3), _gates(h @ matrix, 3)
        r, z, from_state = (xr + hr).sigmoid(), (xz + hz).sigmoid(), hn + b3
        n = (xn + r * from_state).tanh()
        return [(1 - z) * n + z * h, r, z, n, from_state]

    if bias is None:
        return _run(cell, x, [h], weight_l0, weight, None, draw, zeros(h.shape[:2]))
    return _run(cell, x, [h], weight_l0, weight, bias[:, :, :3], draw, bias[:, :, 3])


def _gradient_without_training(dy: np.ndarray) -> NoReturn:
    raise GraphError("A recurrent function with training=False has no gradient.")


_REFUSAL = Library(_gradient_without_training)


def _no_gradient(*dy: Value, input_shapes: tuple[Shape, ...], num_layers: int) -> list[Value]:
    """It raises only when it runs, because a forward pass is planned with its backward pass."""
    (refused,) = library_call(_REFUSAL, dy[:1], [((), FLOAT)])
    gradients = [refused.broadcast_to(shape) for shape in input_shapes]
    if num_layers == 1:
        gradients.insert(len(dy) + 1, refused)  # in the place of the absent `weight`
    return gradients


for _layer in rnn, lstm, gru:
    _layer.draws(_masks)
    _names = [each.name for each in _layer.inputs]
    _layer.gradient(*_names, when=lambda training: not training)(_no_gradient)
