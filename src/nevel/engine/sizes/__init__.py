"""Open sizes: integers that are not known until a program runs.

A `Size` is a polynomial in numbered *unknowns*, each of which is at least 1, and in quotients and
minima of other sizes. It stands wherever an integer does, in shapes, strides and kernels.
Arithmetic whose result is known gives a plain integer.

Code that was written for integers also asks questions. It is traced within `Assumptions`, which
hold an example of each unknown:

| Question | Answer |
|---|---|
| `a == b`, `a != b` | whether they are equal for all values, so an open size is never 1 |
| `<`, `>`, `same(a, b)`, `bool(a)`, `a == 0` | as for the example; a *guard* records that |
| `int(a)`, `range(a)`, `a / 2` | as for the example; its unknowns are *pinned* |

The trace serves all sizes that pass its guards. One that pins an unknown must be made again, with a
number in that place: `engine/traces.py` does both. A choice that affects only speed asks no
question, but looks at `typical(a)`.
"""

from nevel.engine.sizes.arithmetic import (
    Atom,
    Size,
    as_size,
    divides,
    exact_quotient,
    example_of,
    is_open,
    largest,
    same,
    smallest,
    unknown,
    unknowns_of,
    value_of,
)
from nevel.engine.sizes.assumptions import Assumptions, remembered, tracing, without_examples
from nevel.engine.sizes.estimates import magnitude, typical
from nevel.engine.sizes.evaluation import evaluator
from nevel.engine.sizes.shapes import Span, broadcast_shapes
from nevel.engine.sizes.substitution import holds_sizes, substituted

__all__ = [
    "Assumptions",
    "Atom",
    "Size",
    "Span",
    "as_size",
    "broadcast_shapes",
    "divides",
    "evaluator",
    "exact_quotient",
    "example_of",
    "holds_sizes",
    "is_open",
    "largest",
    "magnitude",
    "remembered",
    "same",
    "smallest",
    "substituted",
    "tracing",
    "typical",
    "unknown",
    "unknowns_of",
    "value_of",
    "without_examples",
]
