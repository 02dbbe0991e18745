import hashlib
import json
import os
import struct
from random import Random

import pytest

from nevel.data.errors import DataError, MissingDataError
from nevel.imagenet import Record, RecordFile, write_records
from nevel.imagenet.errors import RecordError
from nevel.imagenet.picture import Picture
from nevel.imagenet.recordio import MAGIC


def random_records(random):
    def content():
        pieces = [MAGIC, MAGIC, b"\0" * 4, b"x", random.randbytes(random.randrange(9))]
        return b"".join(random.choices(pieces, k=random.randrange(8)))

    labels = [0.0, 1.5, -7.0, *struct.unpack("<f", MAGIC)]
    keys = random.sample([*range(20), int.from_bytes(MAGIC, "little")], random.randint(1, 6))
    return [
        Record(tuple(random.choices(labels, k=random.randint(1, 3))), content(), k) for k in keys
    ]


@pytest.fixture
def small(tmp_path):
    """Three records of 40 bytes each, and their index."""
    write_records(tmp_path / "a.rec", [Record((i,), b"8 bytes.", 5 + i) for i in range(3)])
    return tmp_path / "a.rec", tmp_path / "a.idx"


@pytest.mark.shared
@pytest.mark.parametrize("indexed", [True, False])
def test_mxnet_s_own_file_reads_as_it_was_written(shared, tmp_path, indexed):
    folder = shared / "imagenet"
    file = RecordFile(folder / "sample.rec", indexed and folder / "sample.idx")
    facts = json.loads((folder / "sample.json").read_text())["records"]
    for record, key, offset, fact in zip(file, file.keys, file.offsets, facts, strict=True):
        assert (key, record.id, offset) == (fact["key"], fact["key"], fact["offset"])
        assert list(record.labels) == fact["labels"]
        assert hashlib.sha256(record.image).hexdigest() == fact["image_sha256"]
        assert hashlib.sha256(record.payload()).hexdigest() == fact["payload_sha256"]
        shape = (fact["height"], fact["width"])[:: -1 if "orientation 6" in fact["kind"] else 1]
        assert Picture(record.image).pixels().shape == (*shape, 3)
    write_records(tmp_path / "copy.rec", file)
    assert (tmp_path / "copy.rec").read_bytes() == (folder / "sample.rec").read_bytes()


def test_random_records_come_back_whole(tmp_path):
    rec, idx = tmp_path / "a.rec", tmp_path / "a.idx"
    for seed in range(25):
        records = random_records(Random(seed))
        assert write_records(rec, records) == len(records)
        assert list(RecordFile(rec, idx)) == list(RecordFile(rec)) == records


def test_a_cut_is_always_an_error_and_other_damage_never_a_crash(tmp_path):
    rec, idx = tmp_path / "a.rec", tmp_path / "a.idx"
    for seed in range(10):
        write_records(rec, records := random_records(random := Random(seed)))
        whole = rec.read_bytes()
        for _ in range(15):
            rec.write_bytes(whole[: random.randrange(len(whole) - 3)])
            with pytest.raises(RecordError, match=r"a\.rec, key \d+ at offset \d+: .*cut short"):
                list(RecordFile(rec, idx))
            at = random.randrange(len(whole))
            rec.write_bytes(whole[:at] + random.randbytes(1) + whole[at + 1 :])
            try:
                read = list(RecordFile(rec, idx))
            except RecordError as error:
                assert "a.rec, key" in str(error)
            else:  # the format has no checksum, but the damage stays within one record
                assert sum(a != b for a, b in zip(read, records, strict=True)) <= 1


@pytest.mark.parametrize(
    "at, word, cause",
    [
        (40, 0, "no record starts there"),
        (44, 2**29 - 1, "declares 536,870,911 bytes"),
        (44, 1 << 29 | 32, "next part is missing at offset 80"),
        (44, 3 << 29 | 32, "no record starts there"),
        (44, 20, "20 bytes are too few"),
        (48, 2**32 - 1, "declares 4,294,967,295 labels"),
    ],
)
def test_damage_is_named_with_its_place(small, at, word, cause):
    with small[0].open("r+b") as file:
        file.seek(at)
        file.write(struct.pack("<I", word))
    with pytest.raises(RecordError, match=f"a.rec, key 6 at offset 40: .*{cause}"):
        list(RecordFile(*small))
    with pytest.raises(
        RecordError, match=f"a.rec, the record after key 5, at offset 40: .*{cause}"
    ):
        RecordFile(small[0])


@pytest.mark.parametrize("positional_reads", [True, False])
def test_a_file_that_shrinks_while_it_is_open_is_an_error(small, monkeypatch, positional_reads):
    if not positional_reads:
        monkeypatch.delattr(os, "pread", raising=False)
    file = RecordFile(*small)
    os.truncate(small[0], 100)
    assert file[1].id == 6
    with pytest.raises(RecordError, match=r"key 7 at offset 80: .*cut short"):
        file[2]


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_an_index_may_be_in_any_order_and_saved_by_any_editor(small, encoding):
    small[1].write_bytes("7\t80\r\n\r\n5 0 \r\n6\t40".encode(encoding))
    assert [record.id for record in RecordFile(*small)] == [5, 6, 7]


@pytest.mark.parametrize(
    "text, message",
    [
        ("5\t0\n6\n", "a.idx, line 2: expected a key and an offset"),
        ("5\t-4\n", "a.idx, line 1"),
        (f"5\t{10**30}\n", "a.idx, line 1"),
        ("5\t0\n6\t0\n", "keys 5 and 6 both have the offset 0"),
        ("5\t0\n6\t44\n7\t80\n", "key 6 at offset 44: no record starts there"),
        (f"5\t{2**63 - 1}\n", "the file ends within or before it"),
    ],
)
def test_a_bad_index_is_an_error(small, text, message):
    small[1].write_text(text)
    with pytest.raises(DataError, match=message):
        list(RecordFile(*small))


def test_records_are_not_read_as_an_index(small):
    with pytest.raises(DataError, match=r"a\.rec holds records, but an \.idx"):
        RecordFile(*reversed(small))


def test_an_index_that_stops_early_gives_a_warning(small, caplog):
    assert len(RecordFile(*small)) == 3 and not caplog.text
    small[1].write_text("5\t0\n6\t40\n")
    assert len(RecordFile(*small)) == 2
    assert "lists no record in the last 40 bytes" in caplog.text


def test_missing_files_are_named(small, tmp_path):
    for paths in ([tmp_path / "none.rec"], [small[0], tmp_path / "none.idx"]):
        with pytest.raises(MissingDataError, match="none"):
            RecordFile(*paths)


@pytest.mark.parametrize(
    "bad", [Record((), b""), Record((1e99,), b""), Record((1,), b"", -1), Record((2,), b"", 9)]
)
def test_a_failed_write_changes_nothing(small, tmp_path, bad):
    before = {path: path.read_bytes() for path in small}
    with pytest.raises(RecordError, match="at offset 32"):
        write_records(small[0], [Record((1,), b"", 9), bad])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
