"""Record what MXNet and DALI make of a file that `nevel pack` wrote, for `test_peers.py`.

python -m tests.imagenet.record_peers MXNET/bin/python DALI/bin/python
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from nevel.cli import main
from nevel.imagenet.recordio import MAGIC
from tests.imagenet.helpers import encoded, exif, scene

RECORDING = Path(__file__).with_name("peers.npz")
SIZE, SHORTER = (24, 29), 36

FIXED_AUGMENTATIONS = {  # settings that leave nothing to chance: our flags, then MXNet's names
    "enlarge": ({}, {}),
    "square": ({"min_crop_size": 15, "max_crop_size": 15},) * 2,
    "scale": ({"min_random_scale": 0.7, "max_random_scale": 0.7},) * 2,
    "stretch": (
        {"min_random_aspect_ratio": 1.4, "max_random_aspect_ratio": 1.4},
        {"min_aspect_ratio": 1.4, "max_aspect_ratio": 1.4},
    ),
}

MXNET = f"""
import mxnet as mx, numpy as np
def epoch(**options):
    batches = mx.io.ImageRecordIter(path_imgrec="set.rec", path_imgidx="set.idx", batch_size=1,
        data_shape=(3, *{SIZE}), preprocess_threads=1, inter_method=1, **options)
    return np.array([batch.data[0].asnumpy()[0] for batch in batches], np.uint8)
file = mx.recordio.MXIndexedRecordIO("set.idx", "set.rec", "r")
records = [mx.recordio.unpack(file.read_idx(key)) for key in file.keys]
np.savez("mxnet", val=epoch(resize={SHORTER}), labels=[head.label for head, _ in records],
    read=np.frombuffer(b"".join(image for _, image in records), np.uint8),
    **{{name: epoch(**theirs) for name, (_, theirs) in {FIXED_AUGMENTATIONS}.items()}})
"""

DALI = f"""
import numpy as np
from nvidia.dali import Pipeline, fn
pipeline = Pipeline(len(open("set.idx").readlines()), 1, None, seed=1)
with pipeline:
    files, labels = fn.readers.mxnet(path="set.rec", index_path="set.idx")
    resized = fn.resize(fn.decoders.image(files), resize_shorter={SHORTER})
    pipeline.set_outputs(files, labels, fn.crop_mirror_normalize(resized, crop={SIZE}))
pipeline.build()
files, labels, val = ([np.array(sample) for sample in output] for output in pipeline.run())

def crops(height, width):
    pipeline = Pipeline(2000, 1, None, seed=1)
    with pipeline:
        sides = np.array([height, width])
        pipeline.set_outputs(*fn.random_crop_generator(sides, random_area=[0.08, 1]))
    pipeline.build()
    return np.hstack([np.array(output.as_tensor()) for output in pipeline.run()]).astype(np.uint16)
np.savez("dali", read=np.concatenate(files), labels=np.concatenate(labels),
    val=np.array(val, np.uint8), crops=crops(375, 500), narrow_crops=crops(1000, 50)[:20])
"""


def images():
    parted = b"\0" * 8 + MAGIC * 2 + b"\0" * 4 + MAGIC  # a comment starts at a multiple of four
    yield "wide.jpg", encoded(scene(75, 100, 1))
    yield "tall.jpg", encoded(scene(101, 67, 2), subsampling="4:4:4")
    yield "parted.jpg", encoded(scene(45, 52, 3), comment=parted)
    yield "turned.jpg", encoded(scene(50, 83, 4), exif=exif(6))
    yield "gray.jpg", encoded(scene(61, 61, 5), mode="L")
    yield "cmyk.jpg", encoded(scene(40, 57, 6), mode="CMYK")
    yield "progressive.jpg", encoded(scene(66, 49, 7), progressive=True)
    yield "small.png", encoded(scene(17, 23, 8), "PNG", "RGBA")


def record(mxnet, dali):
    with tempfile.TemporaryDirectory() as name:
        folder, lines = Path(name), []
        for i, (file, data) in enumerate(images()):
            (folder / file).write_bytes(data)
            lines.append(f"{50 - i}\t{i}\t{file}\n")
        (folder / "set.lst").write_text("".join(lines))
        assert main(["pack", f"{folder}/set.lst", f"{folder}/set.rec"]) == 0
        arrays = {end: np.fromfile(folder / f"set.{end}", np.uint8) for end in ("rec", "idx")}
        for peer, python, program in [("mxnet", mxnet, MXNET), ("dali", dali, DALI)]:
            subprocess.run([python, "-I", "-c", program], cwd=folder, check=True)
            arrays |= {f"{peer}_{key}": v for key, v in np.load(folder / f"{peer}.npz").items()}
    np.savez_compressed(RECORDING, **arrays)


if __name__ == "__main__":
    record(*sys.argv[1:])
