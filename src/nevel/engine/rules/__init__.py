"""The rules that make a plan native. A step that no rule takes is left to NumPy."""

from nevel.engine.graphs import Rules
from nevel.engine.rules import (
    attention,
    convolution,
    fusion,
    groups,
    indexing,
    integers,
    layout,
    linear,
    literals,
    maps,
    parts,
    piecewise,
    pipelining,
    pooling,
    reduction,
    rowwise,
    scan,
    sharing,
)

NATIVE_MAPS = maps.rules

NATIVE = (
    # Open the ops up, put transpositions off until they cancel, and choose convolutions' kernels.
    Rules(
        pooling.rules, groups.rules, literals.rules, layout.rules, convolution.rules, integers.rules
    ),
    # Take attention whole, before its two products are given kernels of their own.
    attention.rules,
    # Fuse element-wise work into what feeds it, and with reductions. Plan the bodies of loops.
    Rules(
        linear.rules,
        fusion.into_kernels,
        fusion.rules,
        piecewise.splitting,
        rowwise.joining,
        scan.rules,
    ),
    # Give reductions and parts their kernels, which then take in the work that follows them.
    Rules(
        reduction.rules,
        rowwise.rules,
        piecewise.rules,
        parts.placing,
        indexing.rules,
        fusion.into_kernels,
    ),
    # Give kernels to the maps, which read slices where they lie.
    maps.rules,
    # Copy out the slices and transpositions that are still read.
    Rules(maps.rules, parts.copying),
    Rules(pipelining.rules, sharing.rules),
)
"""The passes, in order."""
