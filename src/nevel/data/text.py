"""Decode a text file that does not say what its encoding is."""

import codecs
import re

from nevel.base.config import setting
from nevel.data.errors import DataError
from nevel.data.locations import Location, read_bytes

_BYTE_ORDER_MARKS = [  # UTF-32's mark starts with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
]
# The first byte of kana and the common kanji, or a word that starts with two half-width katakana.
_JAPANESE = re.compile(rb"[\x81-\x9f]|(?<![A-Za-z])[\xa6-\xdf]{2}")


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
    if content.isascii():
        return ["utf-8"]
    if stated := setting("DATA_ITERATOR", "legacy_encoding", _known):
        return ["utf-8", stated]
    return ["utf-8", "cp932", "cp1252"] if _JAPANESE.search(content) else ["utf-8", "cp1252"]


def _known(encoding: str) -> str:
    try:
        return encoding and codecs.lookup(encoding).name
    except LookupError:
        raise ValueError("Python knows no such encoding") from None
