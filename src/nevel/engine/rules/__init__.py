"""The rules that make a plan native. A step that no rule takes keeps its PyTorch routine."""

from nevel.engine.rewrite import Rules
from nevel.engine.rules import (
    convolution,
    elementwise,
    fusion,
    layout,
    linear,
    lowering,
    normalization,
    pipelining,
    pooling,
    reduction,
    windows,
)

_FAMILIES = convolution, elementwise, layout, linear, normalization, pooling, reduction, windows

NATIVE = (
    Rules(*(family.rules for family in _FAMILIES)),
    fusion.rules,
    lowering.rules,
    pipelining.rules,
)
"""The passes, in order."""
