"""The sizes of a convolution, in the terms that all of its rules share."""

from dataclasses import dataclass
from typing import NamedTuple

from nevel.array import Shape
from nevel.engine.ir import Step, Value
from nevel.engine.native.axes import strides_of
from nevel.engine.rewrite import Writer
from nevel.engine.rules.images import Layout, padded
from nevel.engine.rules.primitives import each

_FEW_CHANNELS = 8  # below this, an input is read as it lies rather than made channels-last


class Dimension(NamedTuple):
    size: int
    outputs: int
    kernel: int
    pad: int
    stride: int
    dilation: int


@dataclass(frozen=True)
class Geometry:
    layout: Layout
    batch: int
    groups: int
    inputs: int
    """Channels in each group, as are `maps`."""
    maps: int
    dimensions: list[Dimension]

    @classmethod
    def of(cls, step: Step) -> "Geometry":
        call = step.call
        args, weight = call.args, call.shape_of("weight")
        layout = Layout(len(args["pad"]), args.get("channel_last", False))
        batch, *sizes, channels = layout.shape(call.shape_of("x"))
        _, *outputs, maps = layout.shape(call.output_shapes[0])
        kernel = weight[1:-1] if layout.channel_last else weight[-layout.dimensions :]
        groups = args.get("group", channels)
        rows = zip(
            sizes, outputs, kernel, args["pad"], args["stride"], args["dilation"], strict=True
        )
        dimensions = [Dimension(*row) for row in rows]
        return cls(layout, batch, groups, channels // groups, maps // groups, dimensions)

    def along(self, field: str) -> tuple[int, ...]:
        return tuple(getattr(dimension, field) for dimension in self.dimensions)

    def shape(self, field: str, first: int, last: int) -> Shape:
        return (first, *self.along(field), last)

    @property
    def weight_strides(self) -> tuple[int, ...]:
        """Along maps, each dimension of the kernel, and inputs."""
        maps, *kernel, inputs = shape = self.shape("kernel", self.groups * self.maps, self.inputs)
        if self.layout.channel_last:
            return strides_of(shape)
        per_map, per_input, *per_tap = strides_of((maps, inputs, *kernel))
        return per_map, *per_tap, per_input

    def windows(self, w: Writer, x: Value) -> tuple[Value, tuple[int, ...]]:
        pads = [(dimension.pad, dimension.pad) for dimension in self.dimensions]
        few = self.groups == 1 and self.inputs < _FEW_CHANNELS
        return padded(w, self.layout.enter(w, x), pads, any_order=few)

    def result(self, w: Writer, y: Value, bias: Value | None) -> Value:
        """The op's output, from channels-last sums."""
        if bias is not None:
            y = each(w, lambda y, b: y + b, y, w.reshape(bias, (1,) * (y.ndim - 1) + y.shape[-1:]))
        return self.layout.leave(w, y)
