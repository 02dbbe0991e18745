"""Decode an image from memory, strictly: damage is an error, and never a gray patch."""

import contextlib
import functools
import io
import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from nevel.base.extras import import_extra
from nevel.imagenet.errors import PictureError
from nevel.media.images.contract import MAX_PIXELS, TOO_LARGE

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")

_UPRIGHT = {  # what undoes each EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, struct.error)


@functools.cache
def turbo() -> Any:
    """The binding of libjpeg-turbo. Unlike Pillow, it reports damage that can be decoded past."""
    return import_extra("simplejpeg", "imagenet")


class Canvas:
    """Memory to decode several images into, again and again. Fresh memory costs page faults."""

    def __init__(self) -> None:
        self._memory = self._free = np.empty(8 * 2**20, np.uint8)

    def take(self, size: int) -> np.ndarray | None:
        if size > len(self._free):
            return None
        taken, self._free = self._free[:size], self._free[size:]
        return taken

    def clear(self) -> None:
        """Give up the pixels of all that was decoded here."""
        self._free = self._memory


class Picture:
    """An encoded image, of which only the header has been read.

    `height` and `width` are those of its pixels, which `upright` turns as the EXIF data says.
    """

    def __init__(self, data: bytes, upright: bool = True, canvas: Canvas | None = None) -> None:
        self.data, self._canvas = data, canvas
        self._jpeg = _jpeg_header(data)
        self.cmyk = bool(self._jpeg) and self._jpeg[2] in ("CMYK", "YCCK")
        if self._jpeg:
            height, width = self._jpeg[:2]
            orientation = _orientation(_exif_segment(data))
        else:
            with self._opened() as image:
                (width, height), orientation = image.size, _orientation(image.info.get("exif"))
        if height * width > MAX_PIXELS:
            raise PictureError(TOO_LARGE)
        self._turn = _UPRIGHT.get(orientation) if upright else None
        sideways = self._turn is not None and orientation >= 5
        self.height, self.width = (width, height) if sideways else (height, width)

    def pixels(self, shrink: int = 1) -> np.ndarray:
        """RGB bytes of shape (height, width, 3).

        With a `shrink` of 2, 4 or 8, they may come that many times smaller, rounded up.
        """
        if self._jpeg:
            common = self._turn is None and not self.cmyk
            pixels = self._decode_jpeg(shrink if common else 8)  # the rest, only to find damage
            if common and pixels is not None:
                return pixels
        with self._opened() as image:
            if image.mode.startswith("I;16") or (image.mode == "I" and image.format != "TIFF"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            elif image.mode in ("I", "F"):
                raise ValueError("its samples are signed or have 32 bits")
            image = (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")
            return np.asarray(image if self._turn is None else image.transpose(self._turn))

    def _decode_jpeg(self, shrink: int) -> np.ndarray | None:
        """The pixels, or None if the file is only unusual, and Pillow should have a try."""
        height, width = self._jpeg[:2]
        room = self._canvas.take(height * width * 3) if self._canvas else None
        least = {"min_height": -(-height // shrink), "min_width": -(-width // shrink)}
        try:
            return turbo().decode_jpeg(
                self.data, "RGB", buffer=room, **(least if shrink > 1 else {})
            )
        except ValueError as complaint:
            if _is_damage(str(complaint), self.data):
                raise PictureError(f"the JPEG is damaged ({complaint})") from None
            return None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        try:
            yield Image.open(io.BytesIO(self.data), formats=FORMATS)
        except UnidentifiedImageError:
            raise PictureError(
                f"its {len(self.data):,} bytes are no image in {', '.join(FORMATS)}"
                if self.data
                else "it holds no image"
            ) from None
        except Image.DecompressionBombError:
            raise PictureError(TOO_LARGE) from None
        except _PILLOW_ERRORS as error:
            raise PictureError(f"the image cannot be decoded ({error})") from error


def _jpeg_header(data: bytes) -> tuple[Any, ...]:
    """The height, width and color space, or nothing if this is no JPEG that `turbo` knows."""
    if data.startswith(b"\xff\xd8"):
        with contextlib.suppress(ValueError, KeyError):  # KeyError: a rare subsampling
            return turbo().decode_jpeg_header(data)
    return ()


def _is_damage(complaint: str, data: bytes) -> bool:
    if padding := re.search(r"(\d+) extraneous bytes before marker 0xd9", complaint):
        # Some cameras pad with zeros. Other bytes are left over when decoding went astray.
        return any(data[: data.rfind(b"\xff\xd9")][-int(padding[1]) :])
    return "Corrupt JPEG data" in complaint or "Premature end" in complaint


def _exif_segment(jpeg: bytes) -> bytes | None:
    at = 2
    while jpeg[at : at + 1] == b"\xff" and jpeg[at + 1 : at + 2] != b"\xda":  # up to the pixels
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        if jpeg.startswith(b"Exif\0\0", at + 4):
            return jpeg[at + 4 : end]
        at = end
    return None


def _orientation(segment: bytes | None) -> int:
    """The EXIF orientation. Where none can be read, viewers show the image as it is stored."""
    if segment:
        with contextlib.suppress(*_PILLOW_ERRORS, TypeError):
            (exif := Image.Exif()).load(segment)
            return int(exif.get(ExifTags.Base.Orientation, 1))
    return 1
