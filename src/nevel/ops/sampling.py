"""Reading images between their pixels.

PyTorch's `grid_sample` rescales coordinates, so a whole pixel lands on either side of itself, and
the slope there is a matter of rounding. Here it is always the slope toward the next pixel. That
counts, because learned offsets start at zero.
"""

import math
from collections.abc import Sequence

from nevel.base.lazy import torch
from nevel.ops.declare import Tensor
from nevel.ops.images import padded


def sample(planes: Tensor, places: Sequence[Tensor], linear: bool = True) -> Tensor:
    """The values of `planes` of shape `(N, C, *spatial)` at `places`. Outside, the edge repeats.

    `places` has pixel coordinates of one shape `(N, *points)` for each spatial axis, and the result
    has the shape `(N, C, *points)`. Unless it is `linear`, coordinates are rounded down.
    """
    sizes, pixels = planes.shape[2:], planes.flatten(2)
    # PyTorch's arithmetic is vectorised for floats only, so pixels are counted in those.
    counting = torch.float32 if math.prod(sizes) <= 2**24 else torch.float64
    neighbours = []
    for axis, (size, place) in enumerate(zip(sizes, places, strict=True)):
        place = place.flatten(1).unsqueeze(1).clamp(-1, size)
        low, step = place.detach().nan_to_num().floor_(), math.prod(sizes[axis + 1 :])
        sides = [(low.to(counting) + side).clamp_(0, size - 1) for side in range(1 + linear)]
        neighbours.append((sides, step, (place - low).to(planes.dtype)))

    def blend(axis: int, index: Tensor) -> Tensor:
        if axis == len(sizes):
            return pixels.gather(2, index.long().expand(*pixels.shape[:2], -1))
        sides, step, share = neighbours[axis]
        ends = [blend(axis + 1, index.add(side, alpha=step)) for side in sides]
        return ends[0].lerp(ends[1], share) if linear else ends[0]

    origin = planes.new_zeros((), dtype=counting)
    return blend(0, origin).reshape(*planes.shape[:2], *places[0].shape[1:])


def sample_with_zeros(planes: Tensor, places: Sequence[Tensor], linear: bool = True) -> Tensor:
    """`sample`, with zeros outside."""
    frame = [1] * len(places)
    return sample(padded(planes, frame, frame), [place + 1 for place in places], linear)


def precise(values: Tensor) -> Tensor:
    """`values` in at least float32: half precision cannot count the pixels of a large image."""
    return values.to(torch.promote_types(values.dtype, torch.float32))
