import argparse
import gc
import os
import signal
import sys
import threading
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from nevel.data.errors import DataError
from nevel.engine.array import NdArray
from nevel.imagenet import (
    Record,
    add_data_args,
    add_data_aug_args,
    get_data_loader,
    load_image,
    write_records,
)
from nevel.imagenet.errors import FlagError, RecordError
from tests.imagenet.helpers import encoded, exif, flags, loaders, packed, real, scene

both = pytest.mark.parametrize("back_end", ["mxnet", "dali-cpu"])


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_recipe_s_command_line_gives_batches(rec, caplog, monkeypatch):
    monkeypatch.setitem(sys.modules, "nvidia", None)
    parser = argparse.ArgumentParser()
    add_data_args(parser)
    add_data_aug_args(parser)
    args = parser.parse_args(["--data-train", str(rec), "--image-shape", "3,12,16"])
    args.batch_size, args.gpus = 6, "0,1"
    train, val = get_data_loader(args)(args)
    assert "DALI is not installed, so --data-backend dali-gpu runs as dali-cpu" in caplog.text
    assert val is None and len(train) == -(-1281167 // 6)
    first, second = train.next()
    assert isinstance(first.data[0], NdArray) and first.pad == second.pad == 0
    assert (second.data[0].shape, second.label[0].shape) == ((3, 3, 12, 16), (3,))
    assert first.label[0].data.max() < 11 <= second.label[0].data.min()


def test_the_flags_have_the_recipe_s_defaults():
    parser = argparse.ArgumentParser()
    add_data_args(parser)
    add_data_aug_args(parser)
    stated = """
        --data-backend dali-gpu --image-shape 3,224,224 --rgb-mean 123.68,116.779,103.939
        --rgb-std 58.393,57.12,57.375 --input-layout NCHW --conv-layout NCHW
        --batchnorm-layout NCHW --pooling-layout NCHW --num-examples 1281167 --data-val-resize 256
        --data-mxnet-threads 40 --random-resized-crop 1 --min-random-area 0.05 --max-random-area 1
        --min-random-aspect-ratio 0.75 --max-random-aspect-ratio 1.33 --max-random-rotate-angle 0
        --max-random-shear-ratio 0 --min-random-scale 1 --max-random-scale 1 --min-crop-size -1
        --max-crop-size -1 --random-crop 0 --brightness 0 --contrast 0 --saturation 0
        --max-random-h 0 --max-random-s 0 --max-random-l 0 --pca-noise 0 --random-mirror 1
        --dali-threads 6 --dali-validation-threads 10 --dali-prefetch-queue 5 --dali-fuse-decoder 1
        --dali-nvjpeg-memory-padding 256 --dali-nvjpeg-width-hint 5980
        --dali-nvjpeg-height-hint 6430 --data-train-idx= --data-val-idx=
    """
    assert parser.parse_args(stated.split()) == (args := parser.parse_args([]))
    assert args.data_train is args.data_val is args.data_pred is None
    assert args.dali_separ_val is args.dali_dont_use_mmap is False


@both
def test_layout_type_and_normalisation_only_change_the_form(rec, back_end):
    mean, std = (120, 110, 100), (58, 57, 56)
    form = {"input_layout": "NHWC", "dtype": "float16", "image_shape": (4, 12, 16)}
    formed = loaders(rec, back_end, **form, rgb_mean=mean, rgb_std=std)
    for plain, other in zip(loaders(rec, back_end), formed, strict=True):
        (levels, labels), (data, same_labels) = real(plain), real(other)
        assert (data.dtype, same_labels.dtype) == (np.float16, np.float32)
        expected = (levels.transpose(0, 2, 3, 1) - mean) / std
        np.testing.assert_allclose(data[..., :3], expected, atol=0.002)
        assert not data[..., 3].any() and (labels == same_labels).all()


@both
def test_a_sample_depends_only_on_seed_epoch_and_record(rec, back_end, monkeypatch):
    def by_record(epoch=0, ranks=1, **changes):
        samples = {}
        for rank in range(ranks):
            train, _ = loaders(rec, back_end, rank, ranks, contrast=0.3, **changes)
            train.seek(epoch)
            for data, label in zip(*real(train), strict=True):
                samples.setdefault(label, data.tobytes())
        return samples

    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    first = by_record(dali_threads=1, data_mxnet_threads=1, dali_prefetch_queue=0)
    assert sorted(first) == [*range(23)]
    assert list(by_record(dali_threads=5, data_mxnet_threads=5).items()) == list(first.items())
    shared = by_record(ranks=2, batch_size=8, gpus=[0, 1], num_examples=24)
    assert len(shared.items() & first.items()) >= 22  # a 24th draw is of the second pass
    assert by_record(batch_size=23) == first
    for other in (by_record(seed=1), by_record(epoch=1)):
        assert list(other) != list(first) and not other.items() & first.items()


@both
def test_an_epoch_resumes_in_the_middle(rec, back_end):
    (steady, _), (resumed, _) = loaders(rec, back_end), loaders(rec, back_end)
    list(steady)
    steady.reset()
    steady.reset()
    next(steady), next(steady), next(resumed)
    assert (steady.epoch, steady.step) == (1, 2)
    resumed.seek(1, 2)
    assert_same(real(steady), real(resumed))
    assert list(steady) == []
    with pytest.raises(ValueError, match=r"step 7 of epoch 1: .* has 6 steps"):
        resumed.seek(1, 7)


@both
def test_validation_sees_each_image_once_over_all_ranks(rec, back_end):
    whole = real(loaders(rec, back_end)[1])
    parts = [real(loaders(rec, back_end, i, 3, batch_size=12, gpus=[0, 1])[1]) for i in range(3)]
    data, labels = map(np.concatenate, zip(*parts, strict=True))
    assert_same(whole, (data[np.argsort(labels)], np.sort(labels)))


def test_dali_s_own_flags(rec, caplog):
    _, val = loaders(rec, rank=1, workers=2, dali_separ_val=True, num_examples=10)
    assert real(val)[1].tolist() == [*range(23)] and len(val) == 12
    assert "has 23 records, but an epoch ends after --num-examples 10" in caplog.text
    fused, apart = (real(loaders(rec, dali_fuse_decoder=flag)[0])[0] for flag in (1, 0))
    np.testing.assert_allclose(fused[..., 1:-1, 1:-1], apart[..., 1:-1, 1:-1], atol=1)
    assert abs(fused - apart).max() > 1
    whole, halved = (real(loaders(rec, dali_dct_halving=flag)[1])[0] for flag in (False, True))
    assert (whole[0] == halved[0]).all() and 0 < abs(whole - halved)[10].mean() < 6


def test_horovod_gives_the_rank_and_shares_out_the_batch(rec, monkeypatch):
    args = flags(rec, "mxnet", kv_store="horovod", batch_size=12, gpus=[0, 1])
    with pytest.raises(FlagError, match="Horovod has not been imported"):
        get_data_loader(args)(args)
    monkeypatch.setitem(
        sys.modules, "horovod.torch", SimpleNamespace(rank=lambda: 1, size=lambda: 3)
    )
    (batch,) = next(get_data_loader(args)(args)[1])
    assert batch.label[0].data.tolist() == [8, 9, 10, 11]


def test_synthetic_data_is_one_batch_for_all():
    np.random.seed(0)
    form = {"input_layout": "NHWC", "dtype": "float16", "num_classes": 3, "gpus": [0, 1]}
    train, val = loaders("never opened.rec", "synthetic", **form)
    steps = list(train)
    assert len(steps) == len(list(val)) == 5 and {len(step) for step in steps} == {2}
    data, labels = steps[0][0].data[0].data, steps[0][0].label[0].data
    assert (data.shape, data.dtype, labels.dtype) == ((4, 12, 16, 3), np.float16, np.float16)
    assert -1 <= data.min() < -0.99 and 0.99 < data.max() <= 1 and set(labels) <= {0, 1, 2}
    assert (steps[4][1].data[0].data == data).all() and steps[4][1].pad == 0
    assert loaders("a.rec", "synthetic", data_val=None)[1] is None


def test_memory_is_reused_only_once_nothing_refers_to_it(rec):
    train, _ = loaders(rec, dali_prefetch_queue=0, num_examples=100)
    kept = [next(train)[0].data[0].data[1:], next(train)[0].data[0].get_data("r")[1:]]
    copies = [each.copy() for each in kept]
    addresses = [next(train)[0].data[0].data.ctypes.data for _ in range(20)]
    assert_same(kept, copies)
    assert len(set(addresses)) <= 3


def test_large_images_are_not_all_held_at_once(tmp_path):
    pixels = np.zeros((1800, 1800, 3), np.uint8)
    rec = packed(tmp_path / "a.rec", [encoded(pixels)])
    _, val = loaders(rec, batch_size=14, dali_validation_threads=1)
    tracemalloc.start()
    try:
        next(val)
        assert tracemalloc.get_traced_memory()[1] < 5 * pixels.nbytes
    finally:
        tracemalloc.stop()


def test_a_dropped_loader_leaves_no_threads(rec):
    before = set(threading.enumerate())
    next(train := loaders(rec)[0])
    started = set(threading.enumerate()) - before
    assert started
    del train
    gc.collect()
    for thread in started:
        thread.join(30)
        assert not thread.is_alive()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.posix("it forks")
def test_a_forked_child_goes_on_from_the_same_step(rec):
    next(val := loaders(rec, dali_prefetch_queue=0)[1])
    if not (child := os.fork()):
        try:
            signal.alarm(60)
            os._exit(int(real(val)[1][0]))
        finally:
            os._exit(99)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4


@both
@pytest.mark.parametrize("indexed", [True, False])
def test_records_without_an_image_stop_the_opening(tmp_path, back_end, indexed):
    """Face data sets keep their tables of identities in such records."""
    faces = [Record((key // 3,), encoded(scene(9, 9)), key) for key in (1, 2, 3)]
    write_records(tmp_path / "a.rec", [Record((4, 5), b"", 0), *faces, Record((1, 4), b"", 4)])
    with pytest.raises(RecordError, match=r"a\.rec, key 0 at offset 0: it holds no image"):
        loaders(tmp_path / "a.rec", back_end, **{} if indexed else {"data_train_idx": ""})


@both
@pytest.mark.parametrize("fault", ["damaged", "no image in JPEG"])
def test_a_bad_record_stops_its_step_every_time(tmp_path, back_end, fault):
    images = [encoded(scene(9, 9))] * 80
    images[5] = encoded(scene(90, 90))[:-400] if fault == "damaged" else b"text" * 900
    _, val = loaders(packed(tmp_path / "a.rec", images), back_end)
    next(val)
    for _ in range(2):
        with pytest.raises(RecordError, match=rf"a\.rec, key 15 at offset \d+: .*{fault}"):
            next(val)
    val.seek(0, 2)
    assert real(val)[1].tolist() == [*range(8, 80)]


def test_label_arrays_and_empty_files(tmp_path, caplog):
    write_records(rec := tmp_path / "a.rec", [Record((3, 7), encoded(scene(9, 9)), 1)])
    assert real(loaders(rec)[1])[1].tolist() == [3]
    assert caplog.text.count("key 1 at offset 0: it has 2 labels") == 1
    with pytest.raises(RecordError, match="key 1 at offset 0: it has 2 labels"):
        next(loaders(rec, "mxnet")[1])
    with pytest.raises(DataError, match=r"b\.rec has no records"):
        loaders(packed(tmp_path / "b.rec", []))


@pytest.mark.parametrize(
    "name, value",
    [
        ("data_backend", "opencv"),
        ("data_train", None),
        ("image_shape", (1, 8, 8)),
        ("image_shape", "3,8"),
        ("image_shape", (3, 8, 10**6)),
        ("rgb_std", (1, 0, 1)),
        ("input_layout", "CHWN"),
        ("dtype", "int8"),
        ("gpus", "first"),
        ("batch_size", 0),
        ("batch_size", None),
        ("seed", -1),
        ("num_examples", 0),
        ("data_val_resize", 15),
        ("dali_threads", 0),
    ],
)
def test_a_bad_flag_is_named(rec, name, value):
    with pytest.raises(ValueError, match=f"--{name.replace('_', '-')} is "):
        loaders(rec, **{name: value})


def test_a_rank_must_be_among_the_workers(rec):
    with pytest.raises(FlagError, match="no rank 2 among 2 workers"):
        loaders(rec, rank=2, workers=2)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_load_image_stretches_the_image_as_it_is_stored(tmp_path, layout):
    pixels, path = scene(24, 16), tmp_path / "a.png"
    path.write_bytes(encoded(np.rot90(pixels), "PNG", exif=exif(6)))
    args = flags(path, image_shape=(4, 12, 16), input_layout=layout, rgb_mean=(1, 2, 3))
    sample = load_image(args, path, None).data
    expected = np.dstack([pixels.reshape(12, 2, 16, 3).mean(1) - (1, 2, 3), np.zeros((12, 16))])
    np.testing.assert_allclose(sample.transpose(1, 2, 0) if layout == "NCHW" else sample, expected)
    path.write_text("no picture")
    with pytest.raises(DataError, match=r"a\.png: its 10 bytes are no image"):
        load_image(args, path)
