import io
import struct
import threading
import wave

import numpy as np
import pytest
from PIL import Image

from nnabla.utils import data_source_loader as loader
from nnabla.utils.data_iterator import data_iterator_csv_dataset

PIXELS = np.random.RandomState(0).randint(0, 256, (4, 6, 3), "u1")


def saved(image, file_format="PNG"):
    image.save(file := io.BytesIO(), file_format)
    file.seek(0)
    return file


def column(folder, names, **options):
    (folder / "d.csv").write_text("x\n" + "\n".join(names))
    return data_iterator_csv_dataset(folder / "d.csv", len(names), **options).next()[0]


def test_an_image_is_scaled_and_resized_on_request():
    image, planes = Image.fromarray(PIXELS), PIXELS.transpose(2, 0, 1)
    np.testing.assert_array_equal(loader.load_image(saved(image)), planes, strict=True)
    np.testing.assert_allclose(loader.load_image(saved(image), normalize=True), planes / 255)
    np.testing.assert_allclose(loader.load_image_imread(saved(image), None, 2), planes / 127.5)
    small = np.array(image.resize((3, 2), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
    np.testing.assert_array_equal(loader.load_image(saved(image), (3, 2, 3)), small)
    with pytest.raises(ValueError, match=r"no resizing turns into \(1, 4, 6\)"):
        loader.load_image(saved(image), (1, 4, 6))


def test_white_is_one_at_every_depth(tmp_path):
    Image.new("1", (2, 2), 1).save(tmp_path / "1.png")
    Image.new("L", (2, 2), 255).save(tmp_path / "8.BMP")
    Image.fromarray(np.full((2, 2), 65535, "u2")).save(tmp_path / "16.png")
    np.testing.assert_allclose(column(tmp_path, ["1.png", "8.BMP", "16.png"]), 1)


def test_images_need_only_be_alike_within_a_batch(tmp_path):
    for width in (1, 2):
        Image.new("L", (width, 1)).save(tmp_path / f"{width}.png")
    with pytest.raises(ValueError, match=r"row 3, column 1: 2\.png has shape \(1, 1, 2\), but 1"):
        column(tmp_path, ["1.png", "2.png"])
    batches = data_iterator_csv_dataset(tmp_path / "d.csv", 1)
    assert [batches.next()[0].shape[-1] for _ in range(3)] == [1, 2, 1]


def test_sounds_keep_their_values(tmp_path):
    for width, frames in [(1, bytes([64, 128, 192, 0])), (2, struct.pack("<4h", -9, 0, 9, 300))]:
        with wave.open(str(tmp_path / f"{width}.wav"), "wb") as file:
            file.setparams((2, width, 8000, 0, "NONE", ""))
            file.writeframes(frames)
    assert column(tmp_path, ["1.wav"]).tolist() == [[[64, 128], [192, 0]]]
    assert column(tmp_path, ["2.wav"]).tolist() == [[[-9, 0], [9, 300]]]
    assert loader.load_wav(tmp_path / "2.wav", (4,)).tolist() == [-9, 0, 9, 300]
    assert loader.load_audio(tmp_path / "2.wav", (6, 2)).shape == (6, 2)
    with pytest.raises(ValueError, match=r"2\.wav is int16, but 1\.wav is uint8"):
        column(tmp_path, ["1.wav", "2.wav"])


def test_a_dicom_cell_is_an_image(tmp_path):
    pydicom = pytest.importorskip("pydicom")
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    scan.set_pixel_data(PIXELS[..., 0].copy(), "MONOCHROME2", 8)
    scan.save_as(tmp_path / "scan.DCM", enforce_file_format=True)
    found = column(tmp_path, ["scan.DCM"], normalize=False)[0, 0]
    assert found.ravel().argsort(kind="stable").tolist() == (
        PIXELS[..., 0].ravel().argsort(kind="stable").tolist()
    )


def test_matrices_take_a_shape():
    assert loader.load_csv(io.BytesIO(b"1;2\r\n3;4,5\r\n"), (4,)).tolist() == [1, 2, 3, 4.5]
    np.save(file := io.BytesIO(), np.arange(4))
    assert loader.load(".NPY")(io.BytesIO(file.getvalue()), (2, 2)).tolist() == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match=r"has shape \(4,\), unlike \(3,\)"):
        loader.load_npy(io.BytesIO(file.getvalue()), (3,))
    with pytest.raises(ValueError, match=r"No loader reads '\.xyz'"):
        loader.load(".xyz")


def test_a_programs_own_loader_is_called_in_order_from_one_thread(tmp_path, monkeypatch):
    calls = []

    def load_text(file, shape=None, normalize=False):
        calls.append((number := int(file.read()), normalize, threading.get_ident()))
        return np.array([number])

    monkeypatch.setitem(loader._load_functions, ".txt", load_text)
    for number in range(9):
        (tmp_path / f"{number}.txt").write_text(str(number))
    found = column(tmp_path, [f"{number}.txt" for number in range(9)], use_thread=False)
    assert found.ravel().tolist() == list(range(9))
    assert list(dict.fromkeys(calls)) == [(i, True, threading.get_ident()) for i in range(9)]


def test_a_file_object_is_known_by_its_content():
    for file_format, extension in [("PNG", ".png"), ("JPEG", ".jpg"), ("TIFF", ".tif")]:
        reader = loader.ResourceFileReader(saved(Image.fromarray(PIXELS), file_format))
        with reader.open() as file:
            assert (reader.ext, loader.load(reader.ext)(file).shape) == (extension, (3, 4, 6))
    with pytest.raises(ValueError, match="not a StringIO"):
        loader.ResourceFileReader(io.StringIO())
