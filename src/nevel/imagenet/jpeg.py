"""JPEGs through libjpeg-turbo which, unlike Pillow, reports damage that can be decoded past."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nevel.base.extras import import_extra
from nevel.imagenet.errors import PictureError

START, _END = b"\xff\xd8", b"\xff\xd9"

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # those that a length follows
_SEQUENTIAL, _SCAN, _METADATA = (0xC0, 0xC1), 0xDA, range(0xE0, 0xFF)
_ALL_COEFFICIENTS = bytes([0, 63, 0])
_DAMAGE = re.compile("Corrupt JPEG data|Premature end|Inconsistent progression")


class Header(NamedTuple):
    height: int
    width: int
    cmyk: bool


def header(data: bytes) -> Header | None:
    """None if this is no JPEG, or an unusual one."""
    if data.startswith(START):
        with contextlib.suppress(ValueError, KeyError):  # KeyError: a rare subsampling
            height, width, colors, _ = _turbo().decode_jpeg_header(data)
            return Header(height, width, colors in ("CMYK", "YCCK"))
    return None


def exif(data: bytes) -> bytes | None:
    bodies = ((start + 4, end) for _, start, end in _segments(data))
    return next((data[at:end] for at, end in bodies if data.startswith(b"Exif\0\0", at)), None)


def decode(data: bytes, size: Header, shrink: int, room: np.ndarray | None) -> np.ndarray | None:
    """RGB bytes, or None at the decoder's first complaint, be it of damage or of a quirk."""
    least = {"min_height": -(-size.height // shrink), "min_width": -(-size.width // shrink)}
    try:
        return _turbo().decode_jpeg(data, "RGB", buffer=room, **(least if shrink > 1 else {}))
    except ValueError:
        return None


def check(data: bytes) -> None:
    """Raise a `PictureError` if pixels are missing or damaged."""
    try:
        _turbo().decode_jpeg(_without_quirks(data), "RGB", min_height=1, min_width=1)
    except ValueError as complaint:
        if _is_damage(str(complaint), data):
            raise PictureError(f"the JPEG is damaged ({complaint})") from None


@functools.cache
def _turbo() -> Any:
    return import_extra("simplejpeg", "imagenet")


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The kind, start and end of each segment before the pixels, with any gaps passed over."""
    kind, end = 0, len(START)
    while kind != _SCAN and (marker := _MARKER.search(data, end)):
        start, body = marker.span()
        kind, end = data[start + 1], body + int.from_bytes(data[body : body + 2])
        yield kind, start, end


def _without_quirks(data: bytes) -> bytes:
    """The same pixels under a plain header.

    The decoder stops at its first complaint, so a harmless one would hide any damage behind it.
    """
    plain, sequential = bytearray(START), False
    for kind, start, end in _segments(data):
        sequential |= kind in _SEQUENTIAL
        if kind not in _METADATA:
            plain += data[start:end]
        if kind == _SCAN:
            if sequential:  # decoders ignore these fields, and some phones leave them zero
                plain[-3:] = _ALL_COEFFICIENTS
            plain += data[end:]
    return bytes(plain)


def _is_damage(complaint: str, data: bytes) -> bool:
    if padding := re.search(r"(\d+) extraneous bytes before marker 0xd9", complaint):
        # Some cameras pad with zeros. Other bytes are left over when decoding went astray.
        return any(data[: data.rfind(_END)][-int(padding[1]) :])
    return bool(_DAMAGE.search(complaint))
