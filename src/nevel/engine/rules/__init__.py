"""The rules that make a plan native. A step that no rule takes keeps its PyTorch routine."""

from nevel.engine.rewrite import Rules
from nevel.engine.rules import (
    convolution,
    depthwise,
    elementwise,
    fusion,
    layout,
    linear,
    lowering,
    normalization,
    pipelining,
    pooling,
    reduction,
    winograd,
)

_CONVOLUTIONS = winograd, depthwise, convolution  # the general rules come last
_FAMILIES = *_CONVOLUTIONS, elementwise, layout, linear, normalization, pooling, reduction

NATIVE = (
    Rules(*(family.rules for family in _FAMILIES)),
    fusion.rules,
    lowering.rules,
    pipelining.rules,
)
"""The passes, in order."""
