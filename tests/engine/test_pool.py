"""The threads that run kernels. Each test has a process of its own, with four of them."""

import ctypes
import os
import threading
import time
from dataclasses import dataclass

import numpy as np
import pytest

from nevel.base import threads
from nevel.engine.array.blocks import address_of
from nevel.engine.native import compiler, pool, runner, target
from nevel.engine.native.kernel import Kernel
from nevel.engine.rules.pipelining import MOST_STACK
from tests.engine.test_kernels import python

pytestmark = pytest.mark.skipif(not target.is_supported(), reason="needs native kernels")

THREADS = 4
BODY = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


@dataclass(frozen=True)
class Mirror(Kernel):
    """Writes its input backwards, plus one, so each launch reads what other threads have written.

    Each task also counts its runs, and touches every page of `stack` floats on the stack.
    """

    tasks: int = 1
    stack: int = 0
    cost = 10**6

    @property
    def extents(self):
        return (self.tasks,) * 3

    def emit(self, b, task, source, result, runs):
        value = (source + (self.tasks - 1 - task)).load(1)
        if self.stack:
            scratch = b.scratch(self.stack)
            for position in b.loop(self.stack, step=512):
                (scratch + position).store(value)
            value = (scratch + task * 512).load(1)
        (result + task).store(value + 1)
        (runs + task).store((runs + task).load(1) + 1)


def check_mirrors(kernel, repeats, pause=0.0):
    code, size = compiler.load_kernel(kernel, target.host()), kernel.tasks
    x, y, runs = (np.arange(size, dtype=np.float32) * first for first in (1, 0, 0))
    tables = np.array([[address_of(a) for a in order] for order in [(x, y, runs), (y, x, runs)]])
    launches = [runner.Launch(code.address, address_of(t), size, kernel.cost) for t in tables]
    run = runner.program(launches * 5)
    for _ in range(repeats):
        run()
        time.sleep(pause)
    assert (x == np.arange(size) + 10 * repeats).all() and (runs == 10 * repeats).all()


def check_that_all_take_part(count, job=lambda: None):
    """Each task waits for all the others, so this ends only if each has a thread of its own."""
    barrier, met = threading.Barrier(count, timeout=60), []
    body = BODY(lambda *_: job() or met.append(barrier.wait()))
    runner.program([runner.Launch(ctypes.cast(body, ctypes.c_void_p).value, 0, count, 10**6)])()
    assert sorted(met) == list(range(count))


def wait_until_the_others_sleep():
    """They say so on their seats, and the process then uses next to no time."""

    def are_asleep():
        seats = (pool.seat_of(pool.current.board, number) for number in range(1, THREADS))
        before = time.process_time()
        time.sleep(0.2)
        is_idle = time.process_time() - before < 0.005
        return is_idle and all(ctypes.c_int64.from_address(seat).value for seat in seats)

    deadline = time.monotonic() + 120
    while not are_asleep():
        assert time.monotonic() < deadline


def each_task_runs_once_and_after_the_launch_before():
    for tasks in 2, 3, 5, 1000:
        check_mirrors(Mirror(tasks), repeats=300)
        check_mirrors(Mirror(tasks), repeats=30, pause=0.001)  # about when workers fall asleep


def idle_workers_sleep_and_wake_again():
    for _ in range(2):
        check_that_all_take_part(THREADS)
        wait_until_the_others_sleep()


def python_threads_run_programs_at_once():
    done = []
    callers = [
        threading.Thread(target=lambda n=n: done.append(check_mirrors(Mirror(n), repeats=300)))
        for n in (7, 500, 1000)
    ]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert len(done) == len(callers) and pool.current.size == THREADS


def workers_have_large_stacks_whatever_the_default():
    threading.stack_size(2**17)
    check_that_all_take_part(THREADS, lambda: check_mirrors(Mirror(9, stack=2**20), repeats=1))
    assert threading.stack_size() == 2**17


def the_caller_s_stack_holds_the_largest_kernel():
    """Windows grows a stack one page at a time, and this kernel starts at the far end."""

    def run():
        done.append(check_mirrors(Mirror(stack=MOST_STACK), repeats=1))

    done, thread = [], threading.Thread(target=run)
    run()
    thread.start()
    thread.join()
    assert len(done) == 2


def a_child_forked_in_mid_launch_gets_workers_of_its_own():
    inside, forked = threading.Event(), threading.Event()
    body = BODY(lambda *_: inside.set() or forked.wait())
    launch = runner.Launch(ctypes.cast(body, ctypes.c_void_p).value, 0, 2, 10**6)
    threading.Thread(target=runner.program([launch])).start()
    inside.wait()
    if os.fork() == 0:
        check_that_all_take_part(THREADS)
        check_mirrors(Mirror(100), repeats=10)
        os._exit(0)
    forked.set()
    assert os.wait()[1] == 0


def a_lowered_count_is_obeyed():
    check_that_all_take_part(THREADS)
    threads.limit_to(2)
    seen = set()
    body = BODY(lambda *_: seen.add(threading.get_native_id()) or time.sleep(0.001))
    runner.program([runner.Launch(ctypes.cast(body, ctypes.c_void_p).value, 0, 64, 10**6)])()
    assert len(seen) <= 2
    check_that_all_take_part(2)


def work_is_done_when_the_system_refuses_threads():
    pool._start = lambda *_: -1
    check_mirrors(Mirror(100), repeats=10)


def the_process_ends_while_a_daemon_computes():
    check_mirrors(Mirror(1000), repeats=1)
    threading.Thread(target=check_mirrors, args=[Mirror(1000), 10**9], daemon=True).start()
    time.sleep(0.05)


@pytest.mark.parametrize(
    "scenario",
    [
        each_task_runs_once_and_after_the_launch_before,
        idle_workers_sleep_and_wake_again,
        python_threads_run_programs_at_once,
        workers_have_large_stacks_whatever_the_default,
        the_caller_s_stack_holds_the_largest_kernel,
        pytest.param(
            a_child_forked_in_mid_launch_gets_workers_of_its_own,
            marks=pytest.mark.posix("it forks"),
        ),
        a_lowered_count_is_obeyed,
        work_is_done_when_the_system_refuses_threads,
        the_process_ends_while_a_daemon_computes,
    ],
)
def test_pool(scenario):
    source = f"from tests.engine.test_pool import {scenario.__name__} as scenario; scenario()"
    done = python("-c", source, OMP_NUM_THREADS=str(THREADS), OPENBLAS_NUM_THREADS="1")
    assert done.returncode == 0, done.stderr
