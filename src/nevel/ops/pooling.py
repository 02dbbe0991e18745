"""Pooling and unpooling, over the last axes or those just before the channels."""

from __future__ import annotations

import functools
import math

import numpy as np

from nevel.array import Shape
from nevel.base.errors import GraphError
from nevel.base.lazy import torch
from nevel.ops.boxes import Boxes
from nevel.ops.declare import Ints, Tensor, derived, op
from nevel.ops.images import from_planes, padded, to_planes
from nevel.ops.sampling import precise
from nevel.ops.shapes import expect_elements, expect_per_axis, expect_shape

KERNEL = derived(lambda kernel: kernel)
NO_PAD = derived(lambda kernel: (0,) * len(kernel))


def _spatial_axes(x: Shape, kernel: Ints, channel_last: bool) -> slice:
    expect_per_axis("kernel", kernel, len(kernel), least=1)
    end = len(x) - channel_last
    if len(kernel) > end:
        raise GraphError(f"`kernel` {kernel} has more axes than `x` of shape {x} has spatial ones.")
    return slice(end - len(kernel), end)


class Windows:
    """Where the windows of a pooling lie.

    PyTorch takes only windows that fit, with at most half a kernel of padding. For the others
    `margins` says how to pad the input first, so that they do.
    """

    def __init__(
        self,
        x: Shape,
        kernel: Ints,
        stride: Ints,
        ignore_border: bool,
        pad: Ints,
        channel_last: bool,
    ) -> None:
        if len(kernel) not in (2, 3):
            raise GraphError(
                f"`kernel` is {kernel}, but needs 2 or 3 sizes. For one axis, put a 1 before it."
            )
        expect_elements(x)
        spatial, stride = _spatial_axes(x, kernel, channel_last), stride or kernel
        expect_per_axis("stride", stride, len(kernel), least=1)
        expect_per_axis("pad", pad, len(kernel), least=0)
        counts, after, plain = [], [], True
        for n, k, s, p in zip(x[spatial], kernel, stride, pad, strict=True):
            # nnabla rounds toward zero, so a kernel that is too large by less than a stride fits.
            fitting = math.trunc((n + 2 * p - k) / s) + 1
            counts.append(fitting if ignore_border else math.ceil((n + p) / s))
            after.append(max((counts[-1] - 1) * s + k - n - p, 0))
            plain = plain and counts[-1] == fitting and 2 * p <= k <= n
        if min(counts) < 1:
            raise GraphError(
                f"`kernel` {kernel} does not fit the spatial size {x[spatial]} of `x` with {pad=}."
            )
        self.kernel, self.stride, self.pad, self.channel_last = kernel, stride, pad, channel_last
        self.x_shape, self.sizes = x, x[spatial]
        self.y_shape = (*x[: spatial.start], *counts, *x[spatial.stop :])
        self.margins = None if plain else (pad, tuple(after))
        self._geometry = (kernel, stride, pad if plain else (0,) * len(pad))
        axes = zip(range(len(x))[spatial], self.sizes, counts, kernel, stride, pad, strict=True)
        self._boxes = [Boxes(*each) for each in axes]

    def refuse_empty(self) -> None:
        if any(p >= k for p, k in zip(self.pad, self.kernel, strict=True)):
            raise GraphError(
                f"`pad` {self.pad} must be less than `kernel` {self.kernel}, "
                "or a window would hold nothing but padding."
            )

    def maximum(self, x: Tensor) -> Tensor:
        if self._by_slices(x) and not x.requires_grad:  # autograd would share out a tie
            return functools.reduce(lambda x, boxes: boxes.maximum(x), self._boxes, x)
        y = self._aten("max_pool{}d")(self._extended(x, -math.inf), *self._geometry)
        return from_planes(y, self.x_shape, self.channel_last)

    def maximum_gradient(self, dy: Tensor, x: Tensor) -> Tensor:
        x, dilation = self._extended(x, -math.inf), (1,) * len(self.kernel)
        _, winners = self._aten("max_pool{}d_with_indices")(x, *self._geometry)
        backward = self._aten("max_pool{}d_with_indices_backward")
        dx = backward(self._planes(dy), x, *self._geometry, dilation, False, winners)
        return self._restored(dx)

    def to_maxima(self, dy: Tensor, x: Tensor) -> Tensor:
        """`maximum_gradient` in a form that autograd can derive again and again."""
        x = self._extended(x.detach(), -math.inf)
        _, winners = self._aten("max_pool{}d_with_indices")(x, *self._geometry)
        blank = torch.zeros_like(x).flatten(2)
        dx = blank.scatter_add(2, winners.flatten(2), self._planes(dy).flatten(2))
        return self._restored(dx.reshape(x.shape))

    def average(self, x: Tensor, including_pad: bool) -> Tensor:
        total = self.total(precise(x))  # in half precision, a sum may overflow where no mean does
        return total.div_(self._counted(total, including_pad)).to(x.dtype)

    def average_gradient(self, dy: Tensor, including_pad: bool) -> Tensor:
        return self.total_gradient(dy / self._counted(dy, including_pad))

    def total(self, x: Tensor) -> Tensor:
        if self._by_slices(x):
            return functools.reduce(lambda x, boxes: boxes.total(x), self._boxes, x)
        y = self._aten("avg_pool{}d")(self._averaged(x), *self._geometry, False, True, 1)
        return from_planes(y, self.x_shape, self.channel_last)

    def total_gradient(self, dy: Tensor) -> Tensor:
        if self._by_slices(dy):
            return functools.reduce(lambda dy, boxes: boxes.spread(dy), self._boxes[::-1], dy)
        unread, dy = self._averaged(dy.new_empty(self.x_shape)), self._planes(dy)
        dy = dy if dy.is_cpu else dy.contiguous()
        backward = self._aten("avg_pool{}d_backward")
        return self._restored(backward(dy, unread, *self._geometry, False, True, 1))

    def _by_slices(self, tensor: Tensor) -> bool:
        """Whether there are enough windows to repay a call for each slice."""
        return tensor.is_cpu and math.prod(self.y_shape) >= 4096 and self._boxes[-1].count > 1

    def _counted(self, like: Tensor, including_pad: bool) -> Tensor | int:
        """How many elements each window's average counts: never what lies beyond the padding."""
        if not self.margins and (including_pad or not any(self.pad)):
            return math.prod(self.kernel)
        counts = np.ones(())
        for boxes in self._boxes:
            reach = boxes.pad * including_pad
            starts = np.arange(boxes.count) * boxes.stride - boxes.pad
            ends = np.minimum(starts + boxes.kernel, boxes.size + reach)
            counts = counts[..., None] * (ends - np.maximum(starts, -reach))
        return like.new_tensor(counts[..., None] if self.channel_last else counts)

    def _averaged(self, x: Tensor) -> Tensor:
        """With padding, the gradient of PyTorch's channels-last CUDA kernel is wrong."""
        return self._extended(x) if x.is_cpu else self._extended(x).contiguous()

    def _aten(self, name: str) -> torch._ops.OpOverload:
        return getattr(torch.ops.aten, name.format(len(self.kernel))).default

    def _planes(self, tensor: Tensor) -> Tensor:
        return to_planes(tensor, len(self.kernel), self.channel_last)

    def _extended(self, x: Tensor, value: float = 0) -> Tensor:
        return padded(self._planes(x), *self.margins, value) if self.margins else self._planes(x)

    def _restored(self, dx: Tensor) -> Tensor:
        if self.margins:
            before, after = ([-margin for margin in side] for side in self.margins)
            dx = padded(dx, before, after)
        return from_planes(dx, self.x_shape, self.channel_last)


windows = functools.lru_cache(maxsize=1024)(Windows)


def max_pooling_shape(
    x: Shape, kernel: Ints, stride: Ints, ignore_border: bool, pad: Ints, channel_last: bool
) -> Shape:
    found = windows(x, kernel, stride, ignore_border, pad, channel_last)
    found.refuse_empty()
    return found.y_shape


@op("MaxPooling", shape=max_pooling_shape)
def max_pooling(
    x: Tensor,
    kernel: Ints,
    stride: Ints = KERNEL,
    ignore_border: bool = True,
    pad: Ints = NO_PAD,
    channel_last: bool = False,
) -> Tensor:
    """The largest element of each 2-D or 3-D window. In a tie, the first gets the gradient.

    `stride` defaults to `kernel`. An axis of size `n` has `(n + 2 * pad - kernel) // stride + 1`
    windows or, without `ignore_border`, `ceil((n + pad) / stride)`, which may overhang its end.
    """
    return windows(x.shape, kernel, stride, ignore_border, pad, channel_last).maximum(x)


@max_pooling.gradient("x")
def _(
    dy: Tensor,
    x: Tensor,
    kernel: Ints,
    stride: Ints,
    ignore_border: bool,
    pad: Ints,
    channel_last: bool,
) -> Tensor:
    found = windows(x.shape, kernel, stride, ignore_border, pad, channel_last)
    return found.maximum_gradient(dy, x)


def max_pooling_backward_shape(
    dy: Shape,
    x: Shape,
    kernel: Ints,
    stride: Ints,
    ignore_border: bool,
    pad: Ints,
    channel_last: bool,
) -> Shape:
    pooled = max_pooling_shape(x, kernel, stride, ignore_border, pad, channel_last)
    expect_shape("dy", dy, pooled, f"one value per window of `x` of shape {x}")
    return x


@op("MaxPoolingBackward", shape=max_pooling_backward_shape)
def max_pooling_backward(
    dy: Tensor,
    x: Tensor,
    kernel: Ints,
    stride: Ints = KERNEL,
    ignore_border: bool = True,
    pad: Ints = NO_PAD,
    channel_last: bool = False,
) -> Tensor:
    """The gradient of `max_pooling`: each value of `dy` goes to its window's maximum in `x`."""
    return windows(x.shape, kernel, stride, ignore_border, pad, channel_last).to_maxima(dy, x)


def average_pooling_shape(
    x: Shape,
    kernel: Ints,
    stride: Ints,
    ignore_border: bool,
    pad: Ints,
    channel_last: bool,
    including_pad: bool,
) -> Shape:
    found = windows(x, kernel, stride, ignore_border, pad, channel_last)
    if not including_pad:
        found.refuse_empty()
    return found.y_shape


@op("AveragePooling", shape=average_pooling_shape)
def average_pooling(
    x: Tensor,
    kernel: Ints,
    stride: Ints = KERNEL,
    ignore_border: bool = True,
    pad: Ints = NO_PAD,
    channel_last: bool = False,
    including_pad: bool = True,
) -> Tensor:
    """The mean of each window; they lie as in `max_pooling`.

    With `including_pad`, the padding counts as zeros. What overhangs it never counts.
    """
    found = windows(x.shape, kernel, stride, ignore_border, pad, channel_last)
    return found.average(x, including_pad)


@average_pooling.gradient("x")
def _(
    dy: Tensor,
    x_shape: Shape,
    kernel: Ints,
    stride: Ints,
    ignore_border: bool,
    pad: Ints,
    channel_last: bool,
    including_pad: bool,
) -> Tensor:
    found = windows(x_shape, kernel, stride, ignore_border, pad, channel_last)
    return found.average_gradient(dy, including_pad)


def sum_pooling_shape(
    x: Shape, kernel: Ints, stride: Ints, ignore_border: bool, pad: Ints, channel_last: bool
) -> Shape:
    return windows(x, kernel, stride, ignore_border, pad, channel_last).y_shape


@op("SumPooling", shape=sum_pooling_shape)
def sum_pooling(
    x: Tensor,
    kernel: Ints,
    stride: Ints = KERNEL,
    ignore_border: bool = True,
    pad: Ints = NO_PAD,
    channel_last: bool = False,
) -> Tensor:
    """The sum of each window; they lie as in `max_pooling`."""
    return windows(x.shape, kernel, stride, ignore_border, pad, channel_last).total(x)


@sum_pooling.gradient("x")
def _(
    dy: Tensor,
    x_shape: Shape,
    kernel: Ints,
    stride: Ints,
    ignore_border: bool,
    pad: Ints,
    channel_last: bool,
) -> Tensor:
    return windows(x_shape, kernel, stride, ignore_border, pad, channel_last).total_gradient(dy)


def global_pooling_shape(x: Shape) -> Shape:
    if len(x) < 2:
        raise GraphError(f"`x` has shape {x}, but needs a batch axis and a channel axis.")
    return (*x[:2], 1, 1)


@op("GlobalAveragePooling", shape=global_pooling_shape)
def global_average_pooling(x: Tensor) -> Tensor:
    """The mean of each channel of `x` of shape `(N, C, ...)`, in the shape `(N, C, 1, 1)`."""
    return x.reshape(*x.shape[:2], 1, math.prod(x.shape[2:])).mean(3, keepdim=True)


@global_average_pooling.gradient("x")
def _(dy: Tensor, x_shape: Shape) -> Tensor:
    share = dy / math.prod(x_shape[2:])
    return share.reshape(x_shape[:2] + (1,) * len(x_shape[2:])).expand(x_shape)


def _repeats(x: Shape, kernel: Ints, channel_last: bool) -> list[int]:
    repeats = [1] * len(x)
    repeats[_spatial_axes(x, kernel, channel_last)] = kernel
    return repeats


def unpooling_shape(x: Shape, kernel: Ints, channel_last: bool) -> Shape:
    return tuple(n * k for n, k in zip(x, _repeats(x, kernel, channel_last), strict=True))


@op("Unpooling", shape=unpooling_shape)
def unpooling(x: Tensor, kernel: Ints, channel_last: bool = False) -> Tensor:
    """`x` enlarged, with each element repeated over a window of the size `kernel`."""
    # From the last axis, so that all but the first and smallest copy move whole rows.
    for axis, count in reversed(list(enumerate(_repeats(x.shape, kernel, channel_last)))):
        if count > 1:
            x = torch.stack([x] * count, axis + 1).flatten(axis, axis + 1)
    return x


@unpooling.gradient("x")
def _(dy: Tensor, x_shape: Shape, kernel: Ints, channel_last: bool) -> Tensor:
    for axis, count in enumerate(_repeats(x_shape, kernel, channel_last)):
        copies = dy.unflatten(axis, (x_shape[axis], count)).unbind(axis + 1)
        dy = functools.reduce(torch.add, copies)
    return dy
