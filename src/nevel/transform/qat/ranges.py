"""Recorders as layers, and the scale and zero point that follow from what they have recorded."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nevel.array import Shape
from nevel.base.errors import GraphError
from nevel.base.logger import logger
from nevel.graph import Variable
from nevel.ops.shapes import axes_in
from nevel.parameters import get_parameter, get_parameter_or_create
from nevel.transform.derived import values
from nevel.transform.qat.recorders import (
    AbsMaxRecorder,
    MaxMaxRecorder,
    MaxMvaRecorder,
    MinMaxMinMaxRecorder,
    MinMaxMvaRecorder,
    Recorder,
    Values,
)

_ROUNDINGS = {"CEIL": np.ceil, "ROUND": np.rint, "FLOOR": np.floor, "NOTROUND": None}
_SMALLEST_SCALE = 2.0**-40


class RecorderCallback:
    """A recorder as a layer. `axes` are the channels, which share a range unless `channel_wise`."""

    recorder: ClassVar[type[Recorder]]
    bounds: ClassVar[tuple[str, ...]] = ("M",)
    """What its parameters' names start with. A range without a lower bound is symmetric."""

    def name(self) -> str:
        """The type name of the recorder's nodes."""
        return self.recorder.__name__

    def __call__(
        self,
        x: Variable,
        axes: Sequence[int] = (1,),
        training: bool = True,
        name: str = "",
        channel_wise: bool = False,
    ) -> Any:
        """`x`, recorded in the parameter `M-<name>` and perhaps `m-<name>`, which start at 0."""
        shape = _range_shape(x, axes if channel_wise else ())
        bounds = [
            get_parameter_or_create(f"{bound}-{name}", shape, as_need_grad=False)
            for bound in self.bounds
        ]
        return self.recorder(None, training=training)(x, *bounds)

    @classmethod
    def get_scale_zeropoint(
        cls,
        x: Variable,
        axes: Sequence[int] = (1,),
        narrow_range: bool = False,
        round_method: str = "NOTROUND",
        name: str = "",
        channel_wise: bool = False,
        centred_in: DTypeLike | None = None,
    ) -> tuple[Variable, Variable] | tuple[None, None]:
        """The parameters `scale-<name>` and `zeropoint-<name>`, or None twice without a record.

        The scale spreads 8 bits over the recorded range. `round_method` `"CEIL"`, `"ROUND"` or
        `"FLOOR"` makes it a power of two. The zero point is 0, or else puts the middle of the
        range in the middle of the integer type `centred_in`.
        """
        if round_method not in _ROUNDINGS:
            raise ValueError(f"`round_method` is {round_method!r}, not one of {[*_ROUNDINGS]}.")
        found = [get_parameter(f"{bound}-{name}") for bound in cls.bounds]
        ends = [values(each).astype(float) for each in found if each is not None]
        if len(ends) < len(found):
            return None, None
        low, high = ends if len(ends) == 2 else (-ends[0], ends[0])
        if high.shape != (shape := _range_shape(x, axes if channel_wise else ())):
            raise GraphError(
                f"The range recorded as {name!r} has shape {high.shape}, not {shape}. "
                "Use the `axes` and `channel_wise` that it was recorded with."
            )
        scale = (high - low) / (254 if narrow_range else 255)
        if not (usable := (scale >= _SMALLEST_SCALE) & np.isfinite(scale)).all():
            message = "A range recorded as %r is empty or not finite: its values will be about 0."
            logger.warning(message, name)
            scale = np.where(usable, scale, _SMALLEST_SCALE)
        if (rounding := _ROUNDINGS[round_method]) is not None:
            scale = 2.0 ** rounding(np.log2(scale))
        middle = np.where(usable, (low + high) / 2 / scale, 0)
        return store_scale(name, scale, zero_point_for(middle, centred_in, narrow_range))


def _range_shape(x: Variable, axes: Sequence[int]) -> Shape:
    kept = axes_in(x.shape, tuple(axes))
    return tuple(size if axis in kept else 1 for axis, size in enumerate(x.shape))


def zero_point_for(middle: ArrayLike, dtype: DTypeLike | None, narrow_range: bool) -> ArrayLike:
    """What moves `middle`, counted in steps, to the middle of `dtype`; 0 if there is no `dtype`."""
    if dtype is None:
        return 0
    limits = np.iinfo(np.dtype(dtype).name)
    least, most = limits.min + narrow_range, limits.max
    return np.clip(np.rint(np.subtract((least + most) / 2, middle)), least, most)


def store_scale(name: str, scale: Values, zero_point: ArrayLike) -> tuple[Variable, Variable]:
    """The parameters `scale-<name>` and `zeropoint-<name>`, set to these values."""
    offset = get_parameter_or_create(f"zeropoint-{name}", scale.shape, need_grad=False)
    step = get_parameter_or_create(f"scale-{name}", scale.shape, need_grad=False)
    step.d, offset.d = (np.full(scale.shape, each, np.float32) for each in (scale, zero_point))
    return step, offset


class MinMaxMinMaxRecorderCallback(RecorderCallback):
    recorder, bounds = MinMaxMinMaxRecorder, ("m", "M")


class MinMaxMvaRecorderCallback(RecorderCallback):
    recorder, bounds = MinMaxMvaRecorder, ("m", "M")


class AbsMaxRecorderCallback(RecorderCallback):
    recorder = AbsMaxRecorder


class MaxMaxRecorderCallback(RecorderCallback):
    recorder = MaxMaxRecorder


class MaxMvaRecorderCallback(RecorderCallback):
    recorder = MaxMvaRecorder
