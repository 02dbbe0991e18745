"""Between nnabla's images, with any batch axes and channels first or last, and ONNX's."""

import math

from nevel.convert.onnx.exporting.tensors import Tensor


def to_planes(x: Tensor, spatial: int, channel_last: bool) -> Tensor:
    """`x` as `(N, C, *spatial)`, where `spatial` counts the spatial axes."""
    x = x.reshape(math.prod(x.shape[: -spatial - 1]), *(1, *x.shape)[-spatial - 1 :])
    return x.move(-1, 1) if channel_last else x


def from_planes(planes: Tensor, channel_last: bool) -> Tensor:
    return planes.move(1, -1) if channel_last else planes


def planes_shape(shape: tuple[int, ...], spatial: int, channel_last: bool) -> tuple[int, ...]:
    return to_planes(Tensor(shape), spatial, channel_last).shape
