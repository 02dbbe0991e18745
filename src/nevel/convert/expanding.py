"""Networks as converters see them: with loops written out, and with functions in a set order."""

import collections
import copy

from nevel.formats import loops
from nevel.formats.messages import Message


def expanded(proto: Message) -> Message:
    """A copy of an `NNablaProtoBuf` message.

    The order is nnabla's, on which the positions of `--split` and the bytes of an .nnb file depend.
    """
    result = loops.unroll_all(proto, brackets=False)
    result = copy.deepcopy(proto) if result is proto else result
    for network in result.network:
        functions = _readers_first(network.function[:])[::-1]
        del network.function[:]
        network.function.extend(functions)
    return result


def _readers_first(functions: list[Message]) -> list[Message]:
    """Each function after all that depend on it, by a depth-first search in the file's order."""
    readers = collections.defaultdict(list)
    for index, function in enumerate(functions):
        for name in function.input:
            readers[name].append(index)
    order, seen = [], set()
    stack = [(-1, iter(range(len(functions))))]
    while stack:
        _, pending = stack[-1]
        if (reader := next((each for each in pending if each not in seen), None)) is None:
            order.append(stack.pop()[0])
        else:
            seen.add(reader)
            following = [each for name in functions[reader].output for each in readers[name]]
            stack.append((reader, iter(following)))
    return [functions[index] for index in order[:-1]]
