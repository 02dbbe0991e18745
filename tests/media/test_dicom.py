import io

import numpy as np
import pydicom
import pytest

from nevel.media.images import ImageError, imread

VALUES = np.uint16([[0, 10, 100, 200, 300, 500, 1000, 4000]])
WINDOW = {"WindowCenter": 300, "WindowWidth": 500}
SHOWN = [0, 0, 25, 76, 127, 229, 255, 255]  # as nnabla 1.39 reads them


def dicom(pixels, photometric="MONOCHROME2", **elements):
    dataset, file = pydicom.Dataset(), io.BytesIO()
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.update(elements)
    dataset.save_as(file, enforce_file_format=True)
    return file


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ({}, VALUES[0].tolist()),
        (WINDOW, SHOWN),
        ({"WindowCenter": [300, 40], "WindowWidth": [500, 80]}, SHOWN),
        (WINDOW | {"photometric": "MONOCHROME1"}, [255 - value for value in SHOWN]),
        (WINDOW | {"RescaleSlope": 2, "RescaleIntercept": -100}, [0, 0, 25, 127, 229] + [255] * 3),
        ({"WindowCenter": 200, "WindowWidth": 1}, [0] * 3 + [255] * 5),
    ],
)
def test_gray_is_shown_through_its_window(backend, elements, expected):
    assert imread(dicom(VALUES, **elements), channel_first=True).tolist() == [[expected]] * 3


def test_a_window_has_16_bits_on_request():
    pixels = imread(dicom(VALUES, **WINDOW), grayscale=True, as_uint16=True)
    np.testing.assert_allclose(pixels, np.clip((VALUES - 50.0) / 499, 0, 1) * 65535, atol=1)


def test_color_is_as_stored():
    pixels = np.arange(24, dtype="u1").reshape(2, 4, 3)
    np.testing.assert_array_equal(imread(dicom(pixels, "RGB")), pixels, strict=True)


def test_a_palette_is_looked_up():
    colors, tables = np.uint16([[0, 1, 2], [65535, 300, 4], [9, 8, 40000]]), {}
    for name, column in zip(["Red", "Green", "Blue"], colors.T, strict=True):
        tables[f"{name}PaletteColorLookupTableDescriptor"] = [3, 0, 16]
        tables[f"{name}PaletteColorLookupTableData"] = column.astype("<u2").tobytes()
    indices = np.uint8([[2, 0], [1, 1]])
    file = dicom(indices, "PALETTE COLOR", **tables)
    np.testing.assert_array_equal(imread(file), colors[indices], strict=True)
    kept = imread(file, return_palette_indices=True)
    np.testing.assert_array_equal(kept, indices, strict=True)


def test_negative_values_with_no_window_give_a_warning(caplog):
    assert imread(dicom(np.int16([[-5, 300]])), grayscale=True).tolist() == [[0, 300]]
    assert "cut to 0..65535" in caplog.text


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ({"Rows": 60000, "Columns": 60000}, "67,108,864 pixels"),
        ({"NumberOfFrames": 10**9}, "frames"),
        ({"Rows": 2}, "less than expected"),
    ],
)
def test_declared_sizes_are_checked(elements, message):
    with pytest.raises(ImageError, match=message):
        imread(dicom(VALUES, **elements))
