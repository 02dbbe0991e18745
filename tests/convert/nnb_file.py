"""Reads an .nnb file as the C runtime's header describes it, and runs one with NumPy."""

import struct
from types import SimpleNamespace

import numpy as np


def read(path):
    data = path.read_bytes()
    version, level, *lists, count, size = struct.unpack_from("<14i", data)
    start = 56 + 4 * count
    assert len(data) == start + size
    offsets = [start + each for each in struct.unpack_from(f"<{count}i", data, 56)]

    def integers(length, block):
        return list(struct.unpack_from(f"<{length}i", data, offsets[block]))

    def variable(block):
        _, rank, dims, kind, place = integers(5, block)
        shape, values = tuple(integers(rank, dims)), None
        if place >= 0:
            raw = data[offsets[place] : (offsets[place + 1 :] or [len(data)])[0]]
            if kind == 3:
                values = np.unpackbits(np.frombuffer(raw, "u1"), bitorder="little") * 2.0 - 1
            else:
                values = np.frombuffer(raw, ["<f4", "<i2", "i1"][kind % 16]) / 2 ** (kind // 16)
            values = values[: int(np.prod(shape))]
        return SimpleNamespace(
            shape=shape, type=(kind % 16, kind // 16), values=values, slot=~place
        )

    def function(block):
        number, implement, *ends = struct.unpack_from("<HH4i", data, offsets[block])
        return SimpleNamespace(
            number=number,
            implement=implement,
            inputs=integers(*ends[:2]),
            outputs=integers(*ends[2:]),
            arguments=data[offsets[block] + 20 : offsets[block + 1]],
        )

    buffers, variables, functions, inputs, outputs = map(integers, lists[::2], lists[1::2])
    return SimpleNamespace(
        version=version,
        level=level,
        buffers=buffers,
        variables=list(map(variable, variables)),
        functions=list(map(function, functions)),
        inputs=inputs,
        outputs=outputs,
        integers=integers,
    )


def run(path, *arrays):
    """In the file's own buffers, so that a wrong sharing gives a wrong result."""
    net = read(path)
    memory = [np.full(size, np.nan) for size in net.buffers]

    def view(number):
        each = net.variables[number]
        flat = memory[each.slot] if each.values is None else each.values
        return flat[: int(np.prod(each.shape))].reshape(each.shape)

    for number, array in zip(net.inputs, arrays, strict=True):
        view(number)[...] = array
    for f in net.functions:
        (y,), (x, *rest) = map(view, f.outputs), map(view, f.inputs)
        y[...] = np.nan  # no output may lie on an input
        match f.number:
            case 0:
                weight = rest[0].reshape(y.shape[1], -1)
                y[...] = x.reshape(len(x), -1) @ weight.T + sum(rest[1:])
            case 13:
                y[...] = np.tanh(x)
            case 31:
                y[...] = x + rest[0]
            case 74:
                y[...] = np.concatenate([x, *rest], *struct.unpack("<i", f.arguments))
            case 78:
                y[...] = x.transpose(net.integers(*struct.unpack("<2i", f.arguments)))
    return [view(number) for number in net.outputs]
