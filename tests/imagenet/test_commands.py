import os

import numpy as np
import pytest
from PIL import Image

from nevel.cli import main
from nevel.imagenet import RecordFile
from tests.imagenet.helpers import decoded, encoded, exif, loaders, real, scene

FILES = {
    "cat/1.JPG": encoded(scene(40, 60, 1)),
    "cat/more/ü 2.png": encoded(scene(10, 12, 2), "PNG"),
    "dog/3.jpeg": encoded(scene(40, 60, 3), exif=exif(6)),
    "dog/4.bmp": encoded(scene(10, 12, 4), "BMP"),
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, data in (FILES | {"cat/._1.JPG": b"", "dog/notes.txt": b"", ".git/a": b""}).items():
        (path := tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return tmp_path / "images"


def pack(source, *flags):
    assert main(["pack", source, "out/a.rec", *flags]) == 0
    return list(RecordFile("out/a.rec", "out/a.idx"))


def test_class_folders_are_numbered_in_order_and_shuffled(root, capsys, caplog):
    records = pack("images", "--no-shuffle")
    assert [(record.id, *record.labels) for record in records] == [(0, 0), (1, 0), (2, 1), (3, 1)]
    assert [record.image for record in records[:3]] == list(FILES.values())[:3]
    assert records[3].image.startswith(b"\x89PNG")
    np.testing.assert_array_equal(decoded(records[3].image), scene(10, 12, 4))
    assert capsys.readouterr().out == f"Packed 4 images of 2 classes into out{os.sep}a.rec.\n"
    assert f"class folder: {os.path.join('dog', 'notes.txt')!r}." in caplog.text
    shuffled = pack("images")
    assert records != shuffled == pack("images") and set(shuffled) == set(records)


def test_large_images_are_shrunk_upright_and_quality_encodes_all(root):
    records = pack("images", "--no-shuffle", "--resize", "20")
    assert [decoded(r.image).shape[:2] for r in records] == [(20, 30), (10, 12), (30, 20), (10, 12)]
    halved = Image.fromarray(np.rot90(scene(40, 60, 3), -1)).resize((20, 30), Image.BILINEAR)
    assert abs((decoded(records[2].image) - np.float32(halved)) @ [0.3, 0.59, 0.11]).mean() < 3
    rough, fine = (pack("images", "--quality", quality) for quality in ("10", "95"))
    for small, large in zip(rough, fine, strict=True):
        assert small.image.startswith(b"\xff\xd8") and len(small.image) < len(large.image)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_keeps_its_order_keys_and_label_arrays(root, encoding):
    lines = '9\t2.000000\tdog\\3.jpeg\r\n\r\n4\t1\t0.5\t"cat/more/ü 2.png"\t'
    (root.parent / "a.lst").write_bytes(lines.encode(encoding))
    first, second = pack("a.lst", "--root", "images")
    assert (first.id, first.labels, first.image) == (9, (2,), FILES["dog/3.jpeg"])
    assert (second.id, second.labels, second.image) == (4, (1, 0.5), FILES["cat/more/ü 2.png"])


def test_a_list_may_have_whole_floats_for_keys_and_decomposed_accents(root):
    (root / "a.lst").write_text("10.0\t1\tcat/more/u\u0308 2.png", "utf-8")
    (record,) = pack("images/a.lst")
    assert (record.id, record.image) == (10, FILES["cat/more/ü 2.png"])


@pytest.mark.parametrize(
    "lines, message",
    [
        ("", "a.lst lists no images"),
        ("1\tcat/1.JPG", "a.lst, line 1: expected"),
        ("1\t1e99\tcat/1.JPG", "a.lst, line 1: expected"),
        ("1\tnan\tcat/1.JPG", "a.lst, line 1: expected"),
        ("1\t0\tcat/1.JPG\n1\t0\tdog/4.bmp", "line 2: line 1 has the key 1 too"),
        ("1\t0\tcat/1.JPG\n2\t0\tcat/2.JPG", "line 2: there is no file images/cat/2.JPG"),
        ("1\t0\tcat/1.JPG\n2\t0\tdog/notes.txt", "images/dog/notes.txt: it holds no image"),
        ("1\t0\tcat/1.JPG\n2\t0\tcut.jpg", "images/cut.jpg: the JPEG is damaged"),
    ],
)
def test_a_bad_list_leaves_the_older_files_as_they_were(root, capsys, lines, message):
    before = pack("images")
    (root / "cut.jpg").write_bytes(FILES["cat/1.JPG"][:-99])
    (root / "a.lst").write_text(lines)
    assert main(["pack", "images/a.lst", "out/a.rec"]) == 255
    assert message.replace("/", os.sep) in capsys.readouterr().err
    assert list(RecordFile("out/a.rec", "out/a.idx")) == before
    assert len(list((root.parent / "out").iterdir())) == 2


@pytest.mark.parametrize(
    "command, message",
    [
        ("pack images/dog a.rec", "has no images in folders"),
        ("pack images a.idx", "must end in .rec"),
        ("pack images a.rec --quality 101", "--quality is 101"),
        ("pack images a.rec --root images", "--root goes with a .lst file"),
        ("pack images images/out/a.rec", "would lie in a class folder"),
        ("sheet -o a.png --data-backend synthetic --validation", "needs --data-val"),
    ],
)
def test_mistakes_on_the_command_line(root, capsys, command, message):
    assert main(command.split()) == 255
    assert message in capsys.readouterr().err


@pytest.mark.posix("it makes a named pipe and a symbolic link")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pack pipes a.rec", "a.jpg: it is not a regular file"),
        ("pack loop a.rec", "is a link to a folder that contains it"),
    ],
)
def test_folders_that_would_never_end(root, capsys, command, message):
    (loop := root.parent / "loop" / "class").mkdir(parents=True)
    (loop / "again").symlink_to(loop)
    (pipes := root.parent / "pipes" / "class").mkdir(parents=True)
    os.mkfifo(pipes / "a.jpg")
    assert main(command.split()) == 255
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("validation", [False, True])
def test_a_sheet_shows_the_loader_s_samples(rec, tmp_path, validation):
    source = "--validation --data-val" if validation else "--data-train"
    command = f"sheet -b 4 {source} {rec} --image-shape 3,12,16 --data-val-resize 16"
    command += f" -o {tmp_path}/a.png"
    assert main(command.split()) == 0
    sheet, (data, _) = np.asarray(Image.open(tmp_path / "a.png")), real(loaders(rec)[validation])
    np.testing.assert_array_equal(sheet[30:42, 24:40], data[3].transpose(1, 2, 0))
    assert sheet[42:, 24:].min() < 128  # the label
