"""Decode a text file that does not say what its encoding is."""

import codecs
import re

from nevel.data.errors import DataError
from nevel.data.locations import Location, read_bytes

_BYTE_ORDER_MARKS = [  # UTF-32's mark starts with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]
# Kana and the common kanji start with one of these bytes. Western letters never do.
_JAPANESE_LEAD_BYTE = re.compile(rb"[\x81-\x9f]")


def read_text(path: Location) -> str:
    return decode(read_bytes(path), path)


def decode(content: bytes, path: Location) -> str:
    """The text of a file in UTF-8, UTF-16, UTF-32, Shift-JIS or Windows-1252."""
    for encoding in _likely_encodings(content):
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise DataError(f"{path} is not a text file in a known encoding. Save it as CSV in UTF-8.")


def _likely_encodings(content: bytes) -> list[str]:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if content.startswith(mark):
            return [encoding]
    if b"\0" in content:
        in_even_places = content[::2].count(0) > content[1::2].count(0)
        return ["utf-16-be" if in_even_places else "utf-16-le"]
    if content.isascii() or not _JAPANESE_LEAD_BYTE.search(content):
        return ["utf-8", "cp1252"]
    return ["utf-8", "cp932", "cp1252"]
