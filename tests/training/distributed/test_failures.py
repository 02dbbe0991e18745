"""What the other ranks make of one that fails. No launcher steps in here."""

import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import nnabla as nn
from nnabla.config import nnabla_config
from nnabla.utils.cli.utility import NodeTimeInfoCollector
from tests.training.distributed import program
from tests.training.distributed.ranks import joined, launch

pytestmark = pytest.mark.torch


def end(ending):
    program.end(joined(), ending)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("killed", "Rank 1 has ended, or its connection is lost, while rank 0 waits for it"),
        ("stalled", "Rank 1 has not come in 2 seconds"),
        ("astray", "rank 0 in barrier; rank 1 in bcast from rank 0 of 5 values"),
    ],
)
def test_the_survivor_names_the_cause(ending, cause):
    ((status, errors, _),) = launch(end, 2, ending, awaited=[0])
    assert status == 1 and cause in errors


def test_abort_ends_all():
    other, culprit = launch(end, 2, "aborted")
    assert (other.status, culprit.status) == (1, 1) and "Rank 1 aborts" in culprit.errors


def sum_other_sizes():
    comm = joined()
    comm.all_reduce([nn.NdArray((size,)) for size in ((2, 3), (3, 2))[comm.rank]])


def test_arrays_that_do_not_match_are_never_summed():
    for status, errors, _ in launch(sum_other_sizes, 2):
        assert status == 1 and "Their arguments differ" in errors


def freeze_in_backward():
    comm = joined()
    leaves = [nn.Variable.from_numpy_array(np.ones(4), need_grad=True) for _ in range(3)]
    callback = comm.all_reduce_callback([leaf.grad for leaf in leaves], 4)

    def hook(node):
        nnabla_config.set("MULTINODE", "collective_timeout", "2")
        if comm.rank == 0:
            os.kill(os.getpid(), signal.SIGSTOP)

    (leaves[0] * leaves[1] * leaves[2]).backward(1, False, callback, hook)


def test_buckets_under_way_do_not_keep_a_survivor_from_ending():
    ((status, errors, _),) = launch(freeze_in_backward, 2, awaited=[1])
    assert status == 1 and "Rank 0 has not come in 2 seconds" in errors


def never_come():
    if os.environ["SLURM_PROCID"] == "0":
        nnabla_config.set("MULTINODE", "collective_timeout", "1")
        joined()


def test_a_rank_that_never_starts_is_named():
    ((status, errors, _),) = launch(never_come, 2, awaited=[0])
    assert status == 1 and "The job lacks rank 1 after 1 seconds" in errors


def find_the_port_taken():
    if os.environ["SLURM_PROCID"] == "0":
        with socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"]))):
            joined()


def test_a_port_that_is_taken_is_named():
    ((status, errors, _),) = launch(find_the_port_taken, 2, awaited=[0])
    assert status == 1 and "MASTER_PORT can change" in errors


def lag():
    comm, collector = joined(), NodeTimeInfoCollector()
    nnabla_config.set("MULTINODE", "analyse_gpu_status_interval", "2")
    for iteration in range(4):
        nnabla_config.set(
            "MULTINODE", "gpu_slowing_error_threshold", str(10 if iteration < 2 else 2)
        )
        with collector.collect_cost_time(comm, iteration):
            time.sleep(0.75 * (comm.rank == 1))
            comm.barrier()  # the others spend the same time here, which must not count


def test_a_straggler_gets_a_warning_and_then_ends_the_run():
    endings = launch(lag, 3)
    assert ["At iteration 1, rank 1 takes" in each.errors for each in endings] == [
        True,
        False,
        False,
    ]
    for status, errors, _ in endings:
        assert status == 1 and "The run ends at iteration 3: rank 1 takes" in errors


LAST_TO_EXIT = """
import atexit, pathlib

def gloo_threads():
    names = (each.read_text() for each in pathlib.Path("/proc/self/task").glob("*/comm"))
    print(sum("pt_gloo" in name for name in names))

atexit.register(gloo_threads)  # before nevel's own, and so run after it

import nnabla as nn, nnabla.communicators as C

comm = C.MultiProcessCommunicator(nn.get_current_context())
comm.init()
comm.all_reduce([nn.NdArray((2,))])
gloo_threads()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the names of threads from /proc")
def test_no_thread_of_gloo_meets_pythons_shutdown():
    """One that still lets go of an array then aborts a rank whose work is done."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    job |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", LAST_TO_EXIT],
            env=os.environ | job | {"RANK": rank, "LOCAL_RANK": rank},
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    counts = [rank.communicate(timeout=120)[0].split() for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0]
    assert all(int(running) > 0 and int(at_exit) == 0 for running, at_exit in counts)
