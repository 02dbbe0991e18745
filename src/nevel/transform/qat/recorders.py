"""Functions that pass a tensor on unchanged, and note its range in parameters."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nevel.array import Context, Shape
from nevel.base.errors import GraphError
from nevel.base.logger import logger
from nevel.graph import Variable
from nevel.graph.python_function import PythonFunction
from nevel.ops.shapes import axes_in
from nevel.parameters import get_parameter, get_parameter_or_create
from nevel.transform.derived import values

Values = np.ndarray

_ROUNDINGS = {"CEIL": np.ceil, "ROUND": np.rint, "FLOOR": np.floor, "NOTROUND": None}
_SMALLEST_SCALE = 2.0**-40


class _Recorder(PythonFunction):
    """Its inputs are the tensor, and then the bounds that `record` gives new values for.

    A bound covers the whole of each axis on which it has size 1.
    """

    def __init__(self, ctx: Context | None, training: bool = True) -> None:
        super().__init__(ctx)
        self.training = training

    def record(self, least: Values, most: Values, *bounds: Values) -> list[Values]:
        raise NotImplementedError

    def min_outputs(self) -> int:
        return 1

    def setup_impl(self, inputs: list[Variable], outputs: list[Variable]) -> None:
        outputs[0].reset_shape(inputs[0].shape, True)

    def forward_impl(self, inputs: list[Variable], outputs: list[Variable]) -> None:
        x, *bounds = map(values, inputs)
        outputs[0].d = x
        if self.training:
            sizes = np.broadcast_shapes(bounds[0].shape, (1,) * x.ndim)
            axes = tuple(axis for axis, size in enumerate(sizes) if size == 1)
            least, most = x.min(axes, keepdims=True), x.max(axes, keepdims=True)
            for bound, value in zip(inputs[1:], self.record(least, most, *bounds), strict=True):
                bound.d = np.float32(value).reshape(bound.shape)

    def backward_impl(
        self,
        inputs: list[Variable],
        outputs: list[Variable],
        propagate_down: list[bool],
        accum: list[bool],
    ) -> None:
        if propagate_down[0]:
            inputs[0].g = outputs[0].g + inputs[0].g if accum[0] else outputs[0].g

    def grad_depends_input_data(self, i: int, j: int) -> bool:
        return False

    def grad_depends_output_data(self, i: int, o: int) -> bool:
        return False


class _MovingRecorder(_Recorder):
    def __init__(self, ctx: Context | None, decay: float = 0.99, training: bool = True) -> None:
        super().__init__(ctx, training)
        self.decay = decay

    def _moved(self, bound: Values, seen: Values) -> Values:
        return self.decay * bound + (1 - self.decay) * seen


class MinMaxMinMaxRecorder(_Recorder):
    """Keeps the least and the greatest value ever seen."""

    def record(self, least: Values, most: Values, *bounds: Values) -> list[Values]:
        return [np.minimum(bounds[0], least), np.maximum(bounds[1], most)]


class AbsMaxRecorder(_Recorder):
    """Keeps the greatest magnitude ever seen."""

    def record(self, least: Values, most: Values, *bounds: Values) -> list[Values]:
        return [np.maximum(bounds[0], np.maximum(-least, most))]


class MaxMaxRecorder(_Recorder):
    """Keeps the greatest value ever seen."""

    def record(self, least: Values, most: Values, *bounds: Values) -> list[Values]:
        return [np.maximum(bounds[0], most)]


class MinMaxMvaRecorder(_MovingRecorder):
    """Keeps moving averages of each batch's least and greatest value."""

    def record(self, least: Values, most: Values, *bounds: Values) -> list[Values]:
        return [self._moved(bounds[0], least), self._moved(bounds[1], most)]


class MaxMvaRecorder(_MovingRecorder):
    """Keeps a moving average of each batch's greatest value."""

    def record(self, least: Values, most: Values, *bounds: Values) -> list[Values]:
        return [self._moved(bounds[0], most)]


def minmax_minmax_recorder(x: Variable, m: Variable, M: Variable, training: bool = True) -> Any:
    """`x`. If `training`, `m` and `M` widen to take in its values."""
    return MinMaxMinMaxRecorder(None, training)(x, m, M)


def abs_max_recorder(x: Variable, M: Variable, training: bool = True) -> Any:
    """`x`. If `training`, `M` rises to its greatest magnitude."""
    return AbsMaxRecorder(None, training)(x, M)


def max_max_recorder(x: Variable, M: Variable, training: bool = True) -> Any:
    """`x`. If `training`, `M` rises to its greatest value."""
    return MaxMaxRecorder(None, training)(x, M)


def minmax_mva_recorder(
    x: Variable, m: Variable, M: Variable, decay: float = 0.99, training: bool = True
) -> Any:
    """`x`. If `training`, `m` and `M` move toward its least and greatest value by `1 - decay`."""
    return MinMaxMvaRecorder(None, decay, training)(x, m, M)


def max_mva_recorder(x: Variable, M: Variable, decay: float = 0.99, training: bool = True) -> Any:
    """`x`. If `training`, `M` moves toward its greatest value by `1 - decay`."""
    return MaxMvaRecorder(None, decay, training)(x, M)


class RecorderCallback:
    """A recorder as a layer. `axes` are the channels, which share a range unless `channel_wise`."""

    recorder: ClassVar[type[_Recorder]]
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
