"""MXNet's RecordIO format: how a record becomes bytes, and bytes a record.

A payload is a header, any label array, and an encoded image. It is stored as chunks, each of which
starts with a magic number. Wherever that number occurs in the payload at a multiple of four, the
payload is cut and the number left out, so that it only ever marks the start of a chunk.
"""

import enum
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass

MAGIC = struct.pack("<I", 0xCED7230A)
MAX_PAYLOAD = 2**29 - 1
"""A chunk's length has 29 bits."""

_CHUNK = struct.Struct("<4sI")  # the magic, then the part's code above the length
_HEADER = struct.Struct("<IfQQ")  # the length of the label array or 0, a single label, two ids

Read = Callable[[int, int], bytes]
"""Gives a file's bytes by count and offset, as `os.pread` does."""


class _Part(enum.IntEnum):
    WHOLE = 0
    FIRST = 1
    MIDDLE = 2
    LAST = 3


@dataclass(frozen=True)
class Record:
    """An image as a file would hold it, with one label or several."""

    labels: tuple[float, ...]
    image: bytes
    id: int = 0
    id2: int = 0

    def payload(self) -> bytes:
        if not self.labels:
            raise ValueError("it has no label")
        array = self.labels if len(self.labels) > 1 else ()
        try:
            header = _HEADER.pack(len(array), 0 if array else self.labels[0], self.id, self.id2)
            return header + struct.pack(f"<{len(array)}f", *array) + self.image
        except (struct.error, OverflowError):
            raise ValueError("its labels must fit float32, and its ids 64 unsigned bits") from None

    @classmethod
    def from_payload(cls, payload: bytes) -> "Record":
        if len(payload) < _HEADER.size:
            raise ValueError(f"its {len(payload)} bytes are too few for an image record's header")
        count, label, id, id2 = _HEADER.unpack_from(payload)
        if (end := _HEADER.size + 4 * count) > len(payload):
            raise ValueError(f"it declares {count:,} labels, but has {len(payload):,} bytes")
        labels = struct.unpack_from(f"<{count}f", payload, _HEADER.size) or (label,)
        return cls(labels, payload[end:], id, id2)


def to_chunks(payload: bytes) -> bytes:
    """A payload as it is stored."""
    if len(payload) > MAX_PAYLOAD:
        raise ValueError(f"it has {len(payload):,} bytes; the format's limit is {MAX_PAYLOAD:,}")
    parts = list(_cut_at_magic(payload))
    codes = [_Part.FIRST, *[_Part.MIDDLE] * (len(parts) - 2), _Part.LAST]
    return b"".join(
        _CHUNK.pack(MAGIC, code << 29 | len(part)) + part + bytes(-len(part) % 4)
        for code, part in zip(codes if len(parts) > 1 else [_Part.WHOLE], parts, strict=True)
    )


def from_chunks(read: Read, offset: int, file_size: int) -> tuple[bytes, int]:
    """The payload that is stored at `offset`, and the offset of what follows it."""
    parts: list[bytes] = []
    total = 0
    while True:
        head = read(_CHUNK.size, offset)
        if len(head) < _CHUNK.size:
            raise ValueError("the file ends within or before it, and may have been cut short")
        magic, word = _CHUNK.unpack(head)
        code, length = word >> 29, word & MAX_PAYLOAD
        expected = (_Part.MIDDLE, _Part.LAST) if parts else (_Part.WHOLE, _Part.FIRST)
        if magic != MAGIC or code not in expected:
            raise ValueError(
                f"its next part is missing at offset {offset}"
                if parts
                else "no record starts there; the file is damaged, or the offset is wrong"
            )
        if (total := total + length + len(MAGIC) * bool(parts)) > MAX_PAYLOAD:
            raise ValueError(f"its parts exceed the format's limit of {MAX_PAYLOAD:,} bytes")
        start = offset + _CHUNK.size
        if start + length > file_size or len(part := read(length, start)) < length:
            raise ValueError(f"it declares {length:,} bytes, but the file is cut short before that")
        parts.append(part)
        offset = start + length + -length % 4
        if code in (_Part.WHOLE, _Part.LAST):
            return MAGIC.join(parts), offset


def _cut_at_magic(payload: bytes) -> Iterator[bytes]:
    start, found = 0, -1
    while (found := payload.find(MAGIC, found + 1)) >= 0:
        if found % 4 == 0:
            yield payload[start:found]
            start = found + len(MAGIC)
    yield payload[start:]
