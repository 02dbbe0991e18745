"""The back end on pydicom, which reads a medical image as a viewer would show it."""

from typing import Any, BinaryIO

import numpy as np

from nevel.base.extras import import_extra
from nevel.base.logger import logger
from nevel.media.files import name_of
from nevel.media.images.contract import Backend, Wishes, check_size

_DEFLATED = b"1.2.840.10008.1.2.1.99"  # a transfer syntax that packs the header with the pixels


class DicomBackend(Backend):
    def library(self) -> Any:
        return import_extra("pydicom", "dicom")

    def decode(self, file: BinaryIO, wishes: Wishes) -> np.ndarray | None:
        start = file.read(1024)
        if start[128:132] != b"DICM":
            return None
        if _DEFLATED in start:
            raise ValueError("it is deflated, so its size cannot be checked; save it unpacked")
        pydicom = self.library()
        file.seek(0)
        try:
            dataset = pydicom.dcmread(file)
            check_size(dataset.Rows, dataset.Columns)
            if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
                raise ValueError(f"it has {frames} frames; save each in a file of its own")
            stored = dataset.pixel_array
            if dataset.PhotometricInterpretation == "PALETTE COLOR":
                if wishes.palette_indices:
                    return stored[..., None]
                return pydicom.pixels.apply_color_lut(stored, dataset)
        except Exception as error:  # pydicom has no one type for a damaged file
            raise ValueError(str(error).rstrip(".")) from error
        if stored.dtype.kind not in "iu" or stored.itemsize > 2:
            raise ValueError("its samples have more than 16 bits; save it as a .npy array")
        if stored.ndim == 3:
            return stored.astype(f"u{stored.itemsize}")
        return np.dstack([_gray(stored, dataset, wishes.deep, name_of(file))] * 3)


def _gray(stored: np.ndarray, dataset: Any, deep: bool, name: str) -> np.ndarray:
    """The file's window spread over 8 bits, or over 16 if `deep`; with no window, the values."""
    slope, intercept = _number(dataset, "RescaleSlope"), _number(dataset, "RescaleIntercept")
    values = stored * (slope or 1.0) + (intercept or 0.0)
    center, width = _number(dataset, "WindowCenter"), _number(dataset, "WindowWidth")
    if center is not None and width:
        depth = np.iinfo(np.uint16 if deep else np.uint8)
        # The standard's linear window. One of width 1 is a threshold.
        offsets = values - (center - 0.5)
        values = (offsets / (width - 1) + 0.5 if width > 1 else offsets > 0) * depth.max
    else:
        depth = np.iinfo(np.uint8 if stored.itemsize == 1 else np.uint16)
        if values.min() < 0 or values.max() > depth.max:
            logger.warning("%s has no window, so its values are cut to 0..%d.", name, depth.max)
    gray = values.clip(0, depth.max).astype(depth.dtype)
    return depth.max - gray if dataset.PhotometricInterpretation == "MONOCHROME1" else gray


def _number(dataset: Any, keyword: str) -> float | None:
    """An element's value, or the first of several."""
    value = dataset.get(keyword)
    return None if value in (None, "") else float(np.ravel(value)[0])
