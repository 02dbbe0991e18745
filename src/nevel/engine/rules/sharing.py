"""Lets the products of one step share their code, where they differ only in where they start.

The phases of a strided convolution's gradient are such products, and those of a deconvolution.
"""

from collections.abc import Sequence
from dataclasses import replace

from nevel.engine.actions import Native, Use, uses_of
from nevel.engine.graphs import Rules
from nevel.engine.native.product import OUT, Product
from nevel.engine.sizes import divides, is_open
from nevel.engine.values import Step, Value, Writer

rules = Rules()


@rules.on("Native")
def with_shared_code(w: Writer, step: Step) -> Value | None:
    """Each product writes a part of the output that is its own, so their order may change."""
    uses = uses_of(step)
    if len(uses) < 2:
        return None
    alike: dict[Product, list[tuple[Product, Use]]] = {}
    for use in uses:
        if not isinstance(product := use.kernel, Product) or use.offsets:
            return None
        alike.setdefault(replace(product, offsets=(0, 0, 0)), []).append((product, use))
    shared = tuple(use for group in alike.values() for use in _shared(group, step.output.size))
    if not any(use.offsets for use in shared):
        return None
    return w.emit(Native(shared), step.inputs, *step.output.type)


def _shared(group: Sequence[tuple[Product, Use]], size: int) -> Sequence[Use]:
    """Uses of one kernel, if it can serve them all. The output has `size` elements."""
    products, uses = zip(*group, strict=True)
    first, starts = products[0], [product.offsets for product in products]
    if len(group) == 1 or any(is_open(*start) for start in starts):
        return uses
    least = tuple(map(min, *starts))
    shifts = [[own - base for own, base in zip(start, least, strict=True)] for start in starts]
    # An operand of the finish either repeats from one start to the next, or moves with the output.
    stays = [all(divides(p, shift[OUT]) for shift in shifts) for p in first.finish.periods]
    pairs = list(zip(first.finish.periods, stays, strict=True))
    if not all(still or period == size for period, still in pairs):
        return uses
    rest = size - max(shift[OUT] for shift in shifts)
    finish = replace(first.finish, periods=tuple(p if still else rest for p, still in pairs))
    kernel = replace(first, offsets=least, finish=finish)
    return [
        Use(kernel, use.operands, (*shift, *(0 if still else shift[OUT] for still in stays)))
        for use, shift in zip(uses, shifts, strict=True)
    ]
