"""What the normalisations share: an optional `beta` and `gamma`, and statistics as outputs."""

from __future__ import annotations

from nevel.array import Shape
from nevel.base.errors import GraphError
from nevel.ops.declare import Tensor
from nevel.ops.sampling import precise

OPTIONAL_TERMS = {"beta": lambda no_bias: no_bias, "gamma": lambda no_scale: no_scale}

Gradients = tuple["Tensor | None", ...]


def flat(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.reshape(-1)


def shaped(tensor: Tensor | None, shape: Shape) -> Tensor | None:
    return None if tensor is None else tensor.reshape(shape)


def moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance along `axes`, which stay. `var_mean` is not vectorised."""
    values = precise(x)
    mean = values.mean(axes, keepdim=True)
    return mean.to(x.dtype), (values - mean).square().mean(axes, keepdim=True).to(x.dtype)


def with_statistics(x: Shape, statistic: Shape, n_outputs: int) -> list[Shape]:
    if n_outputs not in (1, 3):
        raise GraphError(f"`n_outputs` is {n_outputs}, but must be 1, or 3 with the statistics.")
    return [x, statistic, statistic][:n_outputs]
