"""Repeat and recurrent loops in a `Network` message, and the same network written out in full.

A variable or function that lists loops in its `repeat_id` stands for one copy in each of their
turns. Five types of function exist only in files, and carry values between turns:

    RepeatStart(first, again)   `first` in turn 0, and later `again` of the turn before
    Delay(again, first)         the same
    RepeatEnd(x)                `x` of the last turn
    RecurrentInput(x)           in each turn, the next slice of `x` along an axis
    RecurrentOutput(x)          `x` of all turns, stacked along an axis
"""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from nevel.formats import limits, schema
from nevel.formats.errors import ModelError
from nevel.formats.messages import Message

Turns = Mapping[str, int]
"""The turn, from 0, that each of some loops is in."""

_INPUT_COUNTS = {
    "RepeatStart": 2,
    "Delay": 2,
    "RepeatEnd": 1,
    "RecurrentInput": 1,
    "RecurrentOutput": 1,
}


def has_loops(network: Message) -> bool:
    return bool(network.repeat_info) or any(function.repeat_id for function in network.function)


def unroll(network: Message, place: str | None = None, brackets: bool = True) -> Message:
    """A `Network` message without loops: a new one, or `network` itself if it has none.

    In turn 1 of the loop `R`, `Block{R}/W` is called `Block[1]/W`, and `Act` is `Act_R[1]`.
    Without `brackets` that is `Act_R_1`, as converters have it; parameters keep theirs, by which
    they are stored. Errors call the network `place`.
    """
    if not has_loops(network):
        return network
    place = place or f"network {network.name!r}"
    check_size([network], place)
    return _Loops(network, place, brackets).unrolled()


def unroll_all(proto: Message, brackets: bool = True) -> Message:
    """The same for an `NNablaProtoBuf` message.

    Where an optimizer, monitor or executor names a variable of a loop, it names each copy instead.
    """
    if not any(map(has_loops, proto.network)):
        return proto
    loops = {each.name: _Loops(each, f"network {each.name!r}", brackets) for each in proto.network}
    result = copy.deepcopy(proto)
    for network in result.network:
        if has_loops(network):
            network.CopyFrom(unroll(network, brackets=brackets))
    for user in (*result.optimizer, *result.monitor, *result.executor):
        for field, entries in user.ListFields():
            if field.name.endswith("_variable") and user.network_name in loops:
                copies = list(loops[user.network_name].entries(entries))
                del entries[:]
                entries.extend(copies)
    return result


def check_size(networks: Iterable[Message], place: str) -> None:
    """Refuse loops that would unroll to too much, without unrolling them."""
    parts = size = 0
    for network in filter(has_loops, networks):
        loops = _Loops(network, place)
        for copies, each_size in loops.costs():
            parts, size = parts + copies, size + copies * each_size
    if parts > limits.UNROLLED_PARTS:
        raise ModelError(
            f"{place}: its loops unroll to {parts:,} variables and functions; "
            f"the limit is {limits.UNROLLED_PARTS:,}."
        )
    limits.check_size(f"{place}, with its loops unrolled", size, limits.TEXT_BYTES)


class _Loops:
    def __init__(self, network: Message, place: str, brackets: bool = True) -> None:
        self.network, self.place, self.brackets = network, place, brackets
        self.parameters = {each.name for each in network.variable if each.type == "Parameter"}
        self.times = {loop.id: loop.times for loop in network.repeat_info}
        self.loops_of = {each.name: list(each.repeat_id) for each in network.variable}
        for loop, times in self.times.items():
            if not 1 <= times <= limits.LOOP_TURNS:
                raise ModelError(
                    f"{place}: the loop {loop!r} has {times:,} turns; "
                    f"it must have from 1 to {limits.LOOP_TURNS:,}."
                )
        for part in (*network.variable, *network.function):
            if len(part.repeat_id) > limits.LOOP_DEPTH:
                raise self.fault(
                    part, f"is {len(part.repeat_id)} loops deep; the limit is {limits.LOOP_DEPTH}"
                )
            if unknown := [loop for loop in part.repeat_id if loop not in self.times]:
                raise self.fault(part, f"is in the loop {unknown[0]!r}, which has no repeat_info")

    def fault(self, part: Message, cause: str) -> ModelError:
        return ModelError(f"{self.place}: the {type(part).__name__.lower()} {part.name!r} {cause}.")

    def costs(self) -> Iterator[tuple[int, int]]:
        """For each variable and function, its number of copies and the bytes that each takes."""
        for part in (*self.network.variable, *self.network.function):
            loops, names = list(part.repeat_id), 1
            if isinstance(part, schema.Function):
                names += len(part.input) + len(part.output)
                if part.type == "RecurrentOutput":
                    loops.append(self.own_loop(part))
            suffix = sum(len(f"_{loop}[{self.times[loop]}]") for loop in loops)
            yield math.prod(self.times[loop] for loop in loops), part.ByteSize() + names * suffix

    def turns(self, loops: Sequence[str]) -> Iterator[Turns]:
        for counts in itertools.product(*(range(self.times[loop]) for loop in loops)):
            yield dict(zip(loops, counts, strict=True))

    def entries(self, entries: Iterable[Message]) -> Iterator[Message]:
        """Messages with a `variable_name`, once for each copy of that variable."""
        for entry in entries:
            loops = self.loops_of.get(entry.variable_name, [])
            for turns in self.turns(loops):
                twin = copy.deepcopy(entry)
                twin.variable_name = self.name(entry.variable_name, loops, turns)
                if isinstance(entry, schema.OutputVariable) and entry.data_name:
                    twin.data_name = self.name(entry.data_name, loops, turns)
                yield twin

    def unrolled(self) -> Message:
        network = schema.Network(name=self.network.name, batch_size=self.network.batch_size)
        for variable in self.network.variable:
            loops, bare = self.loops_of[variable.name], _without_loops(variable)
            for turns in self.turns(loops):
                bare.name = self.name(variable.name, loops, turns)
                network.variable.append(bare)
        for function in self.network.function:
            network.function.extend(self.copies(function))
        return network

    def copies(self, function: Message) -> Iterator[Message]:
        loops, kind = list(function.repeat_id), function.type
        own = self.own_loop(function) if kind in _INPUT_COUNTS else ""
        if kind == "RecurrentInput":
            loops = [loop for loop in loops if loop != own]
        for turns in self.turns(loops):
            made = self.control(function, own, turns) if own else self.plain(function, turns)
            made.name = function.name + self.name("", loops, turns)
            yield made

    def plain(self, function: Message, turns: Turns) -> Message:
        made = _without_loops(function)
        made.input[:] = [self.find(name, turns, function) for name in function.input]
        made.output[:] = [self.find(name, turns, function) for name in function.output]
        return made

    def control(self, function: Message, loop: str, turns: Turns) -> Message:
        """The ordinary function that does the work of a loop's own function in these `turns`."""

        def at(name: str, turn: int) -> str:
            return self.find(name, {**turns, loop: turn}, function)

        (source, *_), (result,) = function.input, function.output
        made, along = schema.Function(type="Identity"), {"axis": function.recurrent_param.axis}
        match function.type:
            case "RecurrentInput":
                parts = [at(result, turn) for turn in range(self.times[loop])]
                whole = self.find(source, turns, function)
                return schema.Function(type="Split", input=[whole], output=parts, split_param=along)
            case "RecurrentOutput":
                parts = [at(source, turn) for turn in range(self.length(function, loop))]
                made = schema.Function(type="Stack", input=parts, stack_param=along)
            case "RepeatEnd":
                made.input.append(at(source, self.length(function, loop) - 1))
            case _:
                first, again = function.input[:: -1 if function.type == "Delay" else 1]
                made.input.append(at(again, turns[loop] - 1) if turns[loop] else at(first, 0))
        made.output.append(self.find(result, turns, function))
        return made

    def own_loop(self, function: Message) -> str:
        """The loop that a function such as RepeatStart belongs to."""
        kind, count = function.type, _INPUT_COUNTS[function.type]
        if len(function.input) != count or len(function.output) != 1:
            raise self.fault(function, f"is a {kind}, and needs {count} input(s) and 1 output")
        is_inside = kind not in ("RepeatEnd", "RecurrentOutput")
        around = function.repeat_id if is_inside else self.loops_of.get(function.input[0], [])
        named = function.repeat_param.repeat_id or function.recurrent_param.repeat_id
        loop = named or (around[-1] if around else "")
        if not loop or loop not in (around if is_inside else self.times):
            raise self.fault(function, f"is a {kind} of the loop {loop!r}, but is not part of it")
        return loop

    def length(self, function: Message, loop: str) -> int:
        """How many turns the end of a loop takes in."""
        length = function.repeat_param.times or function.recurrent_param.length or self.times[loop]
        if not 1 <= length <= self.times[loop]:
            raise self.fault(function, f"takes {length} turns of a loop of {self.times[loop]}")
        return length

    def find(self, name: str, turns: Turns, user: Message) -> str:
        """The copy of the variable `name` that the function `user` means in these `turns`."""
        if (loops := self.loops_of.get(name)) is None:
            raise self.fault(user, f"uses the variable {name!r}, which is not declared")
        try:
            return self.name(name, loops, turns)
        except KeyError as loop:
            raise self.fault(user, f"uses {name!r} from outside its loop {loop}") from None

    def name(self, name: str, loops: Iterable[str], turns: Turns) -> str:
        form = "[{}]" if self.brackets or name in self.parameters else "_{}"
        for loop in loops:
            mark, index = f"{{{loop}}}", form.format(turns[loop])
            name = name.replace(mark, index) if mark in name else f"{name}_{loop}{index}"
        return name


def _without_loops(part: Message) -> Message:
    bare = type(part)()
    bare.CopyFrom(part)
    bare.ClearField("repeat_id")
    return bare
