"""Makes a batch for each line that it reads, and answers with the cost. DALI's Python runs this."""

import argparse
import json
import re
import sys
import time
from pathlib import Path

import numpy as np

BATCH = 32
MEAN, STD = [123.68, 116.779, 103.939], [58.393, 57.12, 57.375]


def nevel(path, index, part, threads):
    from nevel.imagenet import get_data_loader

    args = argparse.Namespace(data_backend="dali-cpu", batch_size=BATCH, dali_prefetch_queue=0)
    args.data_train = args.data_val = path
    args.data_train_idx = args.data_val_idx = index
    args.dali_threads = args.dali_validation_threads = threads
    loader = get_data_loader(args)(args)[part == "val"]
    while True:
        for (batch,) in loader:
            yield batch.data[0].get_data("r")
        loader.reset()


def dali(path, index, part, threads):
    from nvidia.dali import Pipeline, fn

    pipeline = Pipeline(BATCH, threads, None, seed=12, exec_async=False, exec_pipelined=False)
    with pipeline:
        jpegs, labels = fn.readers.mxnet(path=path, index_path=index, random_shuffle=part != "val")
        if part == "val":
            images, mirror = fn.resize(fn.decoders.image(jpegs), resize_shorter=256), 0
        else:
            crops = fn.decoders.image_random_crop(jpegs, random_area=[0.08, 1])
            images, mirror = fn.resize(crops, size=(224, 224)), fn.random.coin_flip()
        data = fn.crop_mirror_normalize(images, crop=(224, 224), mean=MEAN, std=STD, mirror=mirror)
        pipeline.set_outputs(data, labels)
    pipeline.build()
    while True:
        yield np.asarray(pipeline.run()[0].as_tensor())


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def serve(name, path, part, threads):
    index = str(Path(path).with_suffix(".idx"))
    batches = {"nevel": nevel, "dali": dali}[name](path, index, part, int(threads))
    for _ in sys.stdin:
        cpu, wall = time.process_time(), time.perf_counter()
        data = next(batches)
        cost = {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}
        assert (data.shape, data.dtype) == ((BATCH, 3, 224, 224), np.float32)
        print(json.dumps(cost | {"mean": float(data.mean()), "peak": peak_megabytes()}), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
