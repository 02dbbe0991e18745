"""Reads one epoch of a dataset, and prints what that took. The real nnabla runs this file too."""

import json
import logging
import resource
import sys
import time

from nnabla.utils.data_iterator import data_iterator_csv_dataset

BATCH_SIZE = 50


def epoch(path, cached):
    start, start_cpu, total = time.perf_counter(), time.process_time(), 0.0
    caches = {"with_memory_cache": cached, "with_file_cache": cached}
    with data_iterator_csv_dataset(path, BATCH_SIZE, shuffle=True, **caches) as batches:
        while batches.epoch == 0:
            x, y = batches.next()
            total += float(x.reshape(BATCH_SIZE, -1)[:, 0].sum() + y.sum())
        seconds, cpu = time.perf_counter() - start, time.process_time() - start_cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"seconds": seconds, "cpu": cpu, "mebibytes": peak, "total": total}


if __name__ == "__main__":
    logging.disable(logging.INFO)  # nnabla logs a line for each part of a cache
    print(json.dumps(epoch(sys.argv[1], sys.argv[2] == "cached")))
