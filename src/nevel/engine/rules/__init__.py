"""The rules that make a plan native. A step that no rule takes keeps its PyTorch routine."""

from nevel.engine.rewrite import Rules
from nevel.engine.rules import (
    batch_norm,
    convolution,
    elementwise,
    fusion,
    layer_norm,
    layout,
    linear,
    lowering,
    parts,
    pipelining,
    pooling,
    reduction,
    softmax,
)

_FAMILIES = (
    batch_norm,
    convolution,
    elementwise,
    layer_norm,
    layout,
    linear,
    parts,
    pooling,
    reduction,
    softmax,
)

NATIVE = (
    Rules(*(family.rules for family in _FAMILIES)),
    fusion.rules,
    lowering.rules,
    pipelining.rules,
)
"""The passes, in order."""
