"""Against what MXNet 1.9.1 and DALI 2.4.0 gave, as `record_peers.py` recorded it."""

from random import Random

import numpy as np
import pytest

from nevel.imagenet import RecordFile, write_records
from nevel.imagenet.cuts import RandomCut
from nevel.imagenet.recordio import MAGIC
from tests.imagenet.helpers import largest_gap, loaders, real
from tests.imagenet.record_peers import FIXED_AUGMENTATIONS, RECORDING, SHORTER, SIZE

PEERS = dict(np.load(RECORDING))
GEOMETRY = {"image_shape": (3, *SIZE), "data_val_resize": SHORTER}


@pytest.fixture
def rec(tmp_path):
    for ending in ("rec", "idx"):
        PEERS[ending].tofile(tmp_path / f"set.{ending}")
    return tmp_path / "set.rec"


def mean_errors(ours, theirs):
    return abs(ours - theirs).mean((1, 2, 3))


@pytest.mark.parametrize("peer", ["mxnet", "dali"])
def test_a_peer_reads_what_we_write(rec, tmp_path, peer):
    records = list(RecordFile(rec))
    write_records(tmp_path / "again.rec", records)
    assert (tmp_path / "again.rec").read_bytes() == rec.read_bytes()
    assert (tmp_path / "again.idx").read_bytes() == PEERS["idx"].tobytes()
    assert rec.read_bytes().count(MAGIC) == len(records) + 3  # one of them has four parts
    assert b"".join(record.image for record in records) == PEERS[f"{peer}_read"].tobytes()
    assert [record.labels[0] for record in records] == list(PEERS[f"{peer}_labels"])


@pytest.mark.parametrize("back_end, peer", [("mxnet", "mxnet"), ("dali-cpu", "dali")])
def test_validation_images_agree_to_half_a_level(rec, back_end, peer):
    data, _ = real(loaders(rec, back_end, **GEOMETRY)[1])
    assert mean_errors(data, PEERS[f"{peer}_val"]).max() < 0.5


@pytest.mark.parametrize("name", FIXED_AUGMENTATIONS)
def test_warps_and_crops_agree_with_mxnet(rec, name):
    plain = {"random_resized_crop": 0, "random_mirror": 0}
    plain |= {"min_random_aspect_ratio": 1, "max_random_aspect_ratio": 1}
    data, labels = real(loaders(rec, "mxnet", **GEOMETRY | plain | FIXED_AUGMENTATIONS[name][0])[0])
    assert mean_errors(data[np.argsort(labels)], PEERS[f"mxnet_{name}"]).max() < 0.5


def crops(height, width, count):
    cuts = (RandomCut((8, 8), False, True).cut(height, width, Random(i)) for i in range(count))
    return np.array([(down[0], across[0], down[1], across[1]) for down, across, *_ in cuts])


def test_random_crops_are_distributed_as_dali_s():
    def measures(crops):
        top, left, height, width = crops.T.astype(float)
        return top, left, height, width, height * width, width / height

    for ours, theirs in zip(
        *map(measures, (crops(375, 500, 4000), PEERS["dali_crops"])), strict=True
    ):
        assert largest_gap(ours, theirs) < 0.05


def test_where_no_crop_fits_it_is_the_largest_of_an_allowed_shape():
    ours = crops(1000, 50, 20)
    np.testing.assert_array_equal(ours[:, 1:], PEERS["dali_narrow_crops"][:, 1:])
    assert np.ptp(ours[:, 0]) > 500
