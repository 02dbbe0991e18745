"""How a `Network` message is wired: the order its functions run in, and whether it holds up.

Repeated fields are sliced into lists, which is several times as fast as iterating over them.
"""

from collections.abc import Mapping

from nevel.formats import limits, loops
from nevel.formats.errors import ModelError, listing
from nevel.formats.messages import Message
from nevel.formats.parameters import SavedParameter


def resolve_shape(dims: list[int], batch_size: int) -> tuple[int, ...]:
    return tuple(batch_size if size == -1 else size for size in dims)


def check_network(network: Message, parameters: Mapping[str, SavedParameter], place: str) -> None:
    """Refuse a network that is miswired, too large, or at odds with its stored parameters."""
    if network.batch_size < 0:
        raise ModelError(f"{place} has the batch size {network.batch_size}.")
    network = loops.unroll(network, place)
    checked = set()
    for variable in network.variable:
        limits.check_depth(place, variable.name)
        shape = resolve_shape(variable.shape.dim[:], network.batch_size or 1)
        if shape not in checked:
            limits.check_shape(f"{place}: the variable {variable.name!r}", shape)
            checked.add(shape)
        stored = parameters.get(variable.name) if variable.type == "Parameter" else None
        if stored is not None and stored.array.shape != shape:
            raise ModelError(
                f"{place} declares the parameter {variable.name!r} with shape {shape}, "
                f"but the stored one has shape {stored.array.shape}."
            )
    running_order(network, place)


def running_order(network: Message, place: str) -> list[Message]:
    """The functions, each after those that it reads from.

    The search is depth first from the outputs, and takes the last input first. That is nnabla's
    order too, and it decides which parameter gets which random numbers.
    """
    functions = network.function[:]
    producers = _producers(network, place)
    sources = [[producers[name] for name in f.input[:] if name in producers] for f in functions]
    read = {source for listed in sources for source in listed}
    order, done = [], set()
    # What is left after the outputs leads to none of them, and so lies on or before a cycle.
    for start in sorted(range(len(functions)), key=lambda index: (index in read, -index)):
        stack, waiting = [] if start in done else [start], {start}
        while stack:
            if not (pending := sources[stack[-1]]):
                done.add(stack[-1])
                order.append(functions[stack.pop()])
            elif (source := pending.pop()) not in done:
                if source in waiting:
                    cycle = [functions[index].name for index in stack[stack.index(source) :]]
                    raise ModelError(f"{place} has a cycle through {listing(cycle[::-1])}.")
                waiting.add(source)
                stack.append(source)
    return order


def _producers(network: Message, place: str) -> dict[str, int]:
    """The position of the function that writes each variable."""
    declared = {variable.name for variable in network.variable}
    producers: dict[str, int] = {}
    for index, function in enumerate(network.function):
        outputs = function.output[:]
        for name in function.input[:] + outputs:
            if name not in declared:
                raise ModelError(
                    f"{place}: the function {function.name!r} uses the variable {name!r}, "
                    "which is not declared."
                )
        for name in outputs:
            if name in producers:
                raise ModelError(
                    f"{place}: the variable {name!r} is written by both "
                    f"{network.function[producers[name]].name!r} and {function.name!r}."
                )
            producers[name] = index
    return producers
