"""Loops. The body is planned once, and its kernels then repeat with their operands moving along.

What depends on the invariants alone, such as packed weights, is made before the loop. A result is
computed straight into its stack, where the next turn finds its carries. Each other value of the
body has one place, which every turn uses again.

Threads share out the rows of the batch if they can, and then never wait for each other. Otherwise
they share out each kernel of each turn.
"""

from collections.abc import Sequence

from nevel.engine.actions import Load, Native, Repeat, Store, Use, uses_of
from nevel.engine.backends.evaluation import plain
from nevel.engine.graphs import Rules, rewrite
from nevel.engine.native.axes import LINE, Axis
from nevel.engine.native.kernel import Kernel
from nevel.engine.native.movement import copy_kernel
from nevel.engine.native.strands import Strands, Track
from nevel.engine.primitives import Permute, Slice, View
from nevel.engine.rules import strands
from nevel.engine.rules.kernels import is_ordinary
from nevel.engine.rules.pipelining import MOST_STACK
from nevel.engine.scan import Scan
from nevel.engine.values import Step, Type, Value, Writer

rules = Rules()

_APART = 3  # cache lines, so that no core fetches what another writes


@rules.on("Scan")
def repeated(w: Writer, step: Step) -> Sequence[Value] | None:
    loop = step.action
    assert isinstance(loop, Scan)
    if not is_ordinary(step):
        return None
    count = strands.count_for(loop, w.target)
    return _emitted(w, step, loop, count) or (None if count == 1 else _emitted(w, step, loop, 1))


def _emitted(w: Writer, step: Step, loop: Scan, count: int) -> Sequence[Value] | None:
    """The loop in so many strands, unless a step has no kernel or a strand's stack is too small."""
    narrow = loop if count == 1 else strands.one_of(loop, count)
    steps, outside = _planned(w, narrow, step.inputs)
    inner = [each for each in steps if not each.steady]
    if any(type(each.action) not in (Load, Store, View, Native) for each in inner):
        return None
    if count > 1 and sum(u.kernel.scratch for each in inner for u in uses_of(each)) > MOST_STACK:
        return None
    hoisted = _hoisted(w, steps, outside)
    read = {x.base: hoisted[x.base] for each in inner for x in each.inputs if x.base in hoisted}
    inputs = [*step.inputs[: loop.carries + loop.sequences], *read.values()]
    fixed = {x: Track(i) for i, x in enumerate(read, loop.carries + loop.sequences)}
    kernel, places = _as_kernels(narrow, count, inner, fixed, len(inputs))
    types = [*loop.types, *places]
    operands = *range(len(inputs)), *range(-len(types), 0)
    action = Native((Use(kernel, operands),)) if count > 1 else _launch_by_launch(kernel, operands)
    return w.emit_all(action, inputs, types)[: len(step.outputs)]


def _planned(w: Writer, loop: Scan, inputs: Sequence[Value]) -> tuple[list[Step], list[Value]]:
    """The body as a plan whose parameters are the invariants, and what each of its slots holds."""
    from nevel.engine.rules import NATIVE  # of which this rule is a part

    outside = list(inputs[: loop.carries + loop.sequences])

    def as_it_lies(x: Value) -> Value:
        """So that weights are packed from where they are, and not from a transposed copy."""
        if isinstance(x.step.action, Permute | Slice):
            return own.emit(x.step.action, [as_it_lies(x.step.inputs[0])], *x.type)
        outside.append(x)
        return own.emit(Load(len(outside) - 1, steady=True), [], *x.type)

    with Writer() as own:
        own.origin = w.origin
        moving = [own.emit(Load(i), [], *loop.body.inputs[i].type) for i in range(len(outside))]
        results = loop.body.rewritten(plain)(*moving, *map(as_it_lies, loop.kinds(inputs)[2]))
        for slot, result in enumerate(results):
            own.emit_all(Store(slot), [result], [])
    steps = own.steps
    for each in NATIVE:
        steps = rewrite(steps, each, w.target)
    return steps, outside


def _hoisted(w: Writer, steps: Sequence[Step], outside: Sequence[Value]) -> dict[Value, Value]:
    """Emit the steps that no turn changes, and tell what their values have become."""
    known: dict[Value, Value] = {}
    for step in (step for step in steps if step.steady):
        if isinstance(step.action, Load):
            known[step.output] = outside[step.action.slot]
        else:
            made = w.emit_all(step.action, [known[x] for x in step.inputs], step.types, final=True)
            known.update(zip(step.outputs, made, strict=True))
    return known


def _as_kernels(
    loop: Scan, count: int, steps: Sequence[Step], fixed: dict[Value, Track], inputs: int
) -> tuple[Strands, list[Type]]:
    """`count` strands like `loop`, and the places that they need besides their stacks.

    The operands are so many `inputs`, then the stacks, and then those places.
    """

    def along(operand: int, x: Value, ahead: bool = False) -> Track:
        size = count * x.size
        first, stride = (loop.length - 1, -size) if loop.reverse else (0, size)
        return Track(operand, (first + ahead) * size, stride, x.size)

    tracks = dict(fixed)
    places: list[Type] = []
    first = [
        (_copy(x), (Track(slot, across=x.size), along(inputs + slot, x, loop.reverse)))
        for slot, x in enumerate(loop.body.inputs[: loop.carries])
    ]
    copies = []
    for step in steps:
        match step.action:
            case Load(slot) if slot < loop.carries:
                tracks[step.output] = along(inputs + slot, step.output, loop.reverse)
            case Load(slot):
                tracks[step.output] = along(slot, step.output)
            case Store(slot):
                (y,) = step.inputs
                place = along(inputs + slot, y, slot < loop.carries and not loop.reverse)
                if y.base in tracks or y.size != y.base.size:
                    copies.append((y, place))
                else:
                    tracks[y.base] = place

    def track(x: Value, offset: int = 0) -> Track:
        if x.base not in tracks:
            room = x.base.size if count == 1 else (x.base.size // LINE + _APART) * LINE
            tracks[x.base] = Track(inputs + len(loop.body.outputs) + len(places), across=room)
            places.append(((count, room), x.base.dtype))
        found = tracks[x.base]
        return found._replace(offset=found.offset + x.offset + offset)

    turn = []
    for step in steps:
        values = *step.inputs, *step.outputs
        for kernel, operands, offsets in uses_of(step):
            pairs = zip(operands, offsets or [0] * len(operands), strict=True)
            turn.append((kernel, tuple(track(values[i], offset) for i, offset in pairs)))
    turn += [(_copy(y), (track(y), place)) for y, place in copies]
    return Strands(tuple(first), tuple(turn), loop.length, count), places


def _launch_by_launch(strand: Strands, operands: Sequence[int]) -> Repeat:
    """A lone strand as a list of launches, so that threads can share each of its kernels."""
    uses = tuple(
        Use(kernel, tuple(operands[x.operand] for x in tracks), tuple(x.offset for x in tracks))
        for kernel, tracks in (*strand.first, *strand.turn)
    )
    strides = tuple(tuple(x.stride for x in tracks) for _, tracks in strand.turn)
    return Repeat(uses, strand.times, strides)


def _copy(x: Value) -> Kernel:
    return copy_kernel([Axis(x.size, (1, 1))], (0, 0), x.dtype)
