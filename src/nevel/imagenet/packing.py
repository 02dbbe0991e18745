"""Pack image files into a .rec file. Each is decoded first, so that no bad one gets in."""

import io
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from nevel.base.cores import own_cores
from nevel.base.progress import Listener
from nevel.data.errors import DataError
from nevel.imagenet.errors import PictureError
from nevel.imagenet.listing import Entry
from nevel.imagenet.picture import Picture
from nevel.imagenet.recordio import MAX_PAYLOAD, Record
from nevel.imagenet.records import write_records

DEFAULT_QUALITY = 95
_JPEG_SIDE = 65500
_COMMON = (b"\xff\xd8", b"\x89PNG")  # the formats that every reader of RecordIO decodes


def pack(
    entries: Sequence[Entry],
    path: Path,
    resize: int | None = None,
    quality: int | None = None,
    listener: Listener | None = None,
) -> None:
    """Write `path` and its .idx file, with the records in the order of `entries`.

    Images whose shorter side exceeds `resize` are shrunk to it. Those, or all if a `quality` is
    given, become JPEGs. Of the rest, a JPEG or PNG keeps its bytes, and any other becomes a PNG.
    """

    def record(entry: Entry) -> Record:
        try:
            return Record(entry.labels, _stored(entry.path, resize, quality), entry.key)
        except PictureError as error:
            raise DataError(f"{entry.path}: {error}.") from error

    def records() -> Iterator[Record]:
        threads = min(len(own_cores()), 16)
        coming: deque[Future[Record]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for done in range(len(entries)):
                ahead = entries[done + len(coming) : done + 2 * threads]
                coming.extend(pool.submit(record, entry) for entry in ahead)
                yield coming.popleft().result()
                if listener:
                    listener(f"{done + 1:,} of {len(entries):,} images", done + 1, len(entries))

    write_records(path, records())


def _stored(path: Path, resize: int | None, quality: int | None) -> bytes:
    if path.exists() and not path.is_file():  # reading a pipe could wait for ever
        raise PictureError("it is not a regular file")
    if (size := path.stat().st_size) > MAX_PAYLOAD:
        raise PictureError(f"it has {size:,} bytes; the format's limit is {MAX_PAYLOAD:,}")
    data = path.read_bytes()
    pixels = Picture(data).pixels()
    height, width = pixels.shape[:2]
    scale = min(resize / min(height, width), 1) if resize else 1
    lossless = scale == 1 and quality is None
    if lossless and data.startswith(_COMMON):
        return data
    image, encoded = Image.fromarray(pixels), io.BytesIO()
    image = image.resize((round(width * scale), round(height * scale)), Image.Resampling.BILINEAR)
    if lossless or max(image.size) > _JPEG_SIDE:
        image.save(encoded, "PNG")
    else:
        image.save(encoded, "JPEG", quality=quality or DEFAULT_QUALITY)
    return encoded.getvalue()
