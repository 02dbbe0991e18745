"""Dynamic graphs run late and fused. A program reads what it would if each function ran at once."""

import copy
import gc
import os
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nnabla as nn
import nnabla.functions as F
from nevel.engine.array import deferral
from nevel.engine.procedure import Run
from nevel.graph import collector
from nevel.graph.stretches import families
from nnabla.ext_utils import import_extension_module
from tests.graph.random_programs import Program
from tests.ops.table import ROWS


def V(values, need_grad=False):
    return nn.Variable.from_numpy_array(np.float32(values), need_grad=need_grad)


@pytest.fixture(autouse=True)
def dynamic():
    with nn.auto_forward():
        yield


def assert_same_notes(found, expected):
    assert len(found) == len(expected)
    for number, (got, want) in enumerate(zip(found, expected, strict=True)):
        if isinstance(want, str):
            assert got == want
        else:
            assert got.dtype == want.dtype
            assert_allclose(got, want, rtol=2e-4, atol=2e-5, err_msg=f"note {number}")


@pytest.mark.parametrize(
    ("tier", "wait", "seed"),
    [
        *(("numpy", seed % 3, seed) for seed in range(6)),
        *(("numpy", 99, seed) for seed in range(6, 16)),
        ("native", 2, 24),
    ],
)
def test_a_program_cannot_tell(use_tier, monkeypatch, tier, wait, seed):
    use_tier("interpret")
    expected = Program(seed).run()
    use_tier(tier)
    monkeypatch.setattr(families, "INTERPRETED_PASSES", wait)
    assert_same_notes(Program(seed).run(), expected)
    assert (families.memory.plans > 0) == (wait < 99)


def test_the_same_seed_gives_the_same_bits(use_tier, monkeypatch):
    use_tier("native")
    monkeypatch.setattr(families, "INTERPRETED_PASSES", 2)
    runs = []
    for _ in range(2):  # like a process, a thread starts with no counts
        (thread := threading.Thread(target=lambda: runs.append(Program(24).run()))).start()
        thread.join()
    for first, second in zip(*runs, strict=True):
        assert_array_equal(first, second)


def test_nothing_runs_until_it_matters():
    y = F.tanh(V([1, 2]) * 2)
    assert (y.shape, y.data.dtype, y.data.clear_called) == ((2,), np.float32, False)
    assert y.data.storage.is_expected
    import_extension_module("cpu").synchronize()
    assert not (y.data.storage.is_expected or deferral.waiting)
    assert_allclose(y.d, np.tanh([2, 4]), rtol=1e-6)


def test_an_input_that_a_static_plan_has_lent_is_read_in_time(use_tier):
    use_tier("numpy")
    with nn.auto_forward(False):
        h = (x := V([1, 2])) * 2
        root = h + 1
    root.forward()
    y = h.get_unlinked_variable() * 10
    x.d = 0
    root.forward()
    assert y.d.tolist() == [20, 40]


EDITS = {
    "reset_shape": lambda x: x.reset_shape((3,), force=True),
    "rewire_on": lambda x: x.rewire_on(V([7, 7]) + 1),
    "item": lambda x: x.__setitem__(0, 7),
    "clear": lambda x: x.data.clear(),
    "narrow": lambda x: x.data.narrow(0, 0, 1).fill(7),
    "cast": lambda x: x.data.cast(np.uint8),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_comes_too_late_for_a_function_that_is_built(edit):
    y = (x := V([1.5, 2.5])) * 2
    EDITS[edit](x)
    assert y.d.tolist() == [3, 5]


@pytest.mark.parametrize("graph", [True, False])
def test_an_array_outlives_its_variable(tier, graph):
    with nn.no_grad(not graph):
        h = V([1, 2]) * 2
        arrays = [h.data, (h + 1).data, (h + 2).data.view((2, 1)), F.reshape(h + 3, (1, 2)).data]
        del h
    assert [each.data.ravel().tolist() for each in arrays] == [[2, 4], [3, 5], [4, 6], [5, 7]]


def _view_without_a_graph(h):
    with nn.no_grad():
        return F.reshape(h, (2, 1)).data


def _view_on_another_thread(h):
    def work():
        with nn.auto_forward():
            views.append(_view_without_a_graph(h))

    views = []
    (thread := threading.Thread(target=work)).start()
    thread.join()
    return views[0]


VIEWS = {
    "array": lambda h: h.data.view((2, 1)),
    "copy": lambda h: copy.copy(h.data),
    "imperative": lambda h: F.reshape(h.data, (2, 1)),
    "linked": lambda h: F.reshape(h, (2, 1)).data,
    "unlinked": lambda h: h.reshape((2, 1), unlink=True).data,
    "no_grad": _view_without_a_graph,
    "thread": _view_on_another_thread,
}


@pytest.mark.parametrize("graph", [True, False])
@pytest.mark.parametrize("is_late", [True, False])
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_a_name_for_a_result(tier, view, is_late, graph):
    with nn.no_grad(not graph):
        y = (h := (x := V([1, 2])) * 2) + 1
    if is_late:
        assert y.d.tolist() == [3, 5]
    array = VIEWS[view](h)
    del h
    assert [(x + turn).d[0] for turn in range(40)] == list(range(1, 41))  # time to free it
    x.d = 0
    del y
    assert array.data.ravel().tolist() == [2, 4]


def test_a_weight_that_is_frozen_for_a_while_gets_its_gradient(tier):
    x, w = V([1, 2]), V([3, 4]).apply(need_grad=True)
    y = F.sum((x * 2) * w)
    w.need_grad = False
    x.d = 0
    w.need_grad = True
    y.backward()
    assert w.g.tolist() == [2, 4]


def test_a_function_keeps_its_stream_between_calls_without_a_graph():
    def draws(read):
        rand = F.Rand(nn.get_current_context(), 0, 1, (2,), 7)
        with nn.no_grad():
            return [read(rand()) for _ in range(2)]

    assert [y.d.tolist() for y in draws(lambda y: y)] == draws(lambda y: y.d.tolist())


@pytest.mark.parametrize("row", ROWS[::11], ids=lambda row: row.id)
def test_an_op_gives_the_same_in_a_stretch(use_tier, row):
    def run(tier):
        use_tier(tier)
        nn.seed(1)
        inputs = list(map(nn.Variable.from_numpy_array, row.arrays()))
        for variable, need in zip(inputs, row.needs, strict=True):
            variable.need_grad = need
        y = row.build(inputs)[0]
        if y.parent.op.differentiable:
            y.backward(np.random.RandomState(0).uniform(-1, 1, y.shape), clear_buffer=True)
        return [y.d, *(each.d for each in inputs), *(each.g for each in inputs)]

    assert_same_notes(run("numpy"), run("interpret"))


# Freeing


def test_results_without_a_name_are_freed_unless_a_gradient_reads_them(use_tier):
    use_tier("numpy")
    named = (x := V([1, 2], True)) + 1
    y = F.sin((named * 2).apply(persistent=True) * 3 + 1) * 2
    assert_allclose(y.d, 2 * np.sin([13, 19]), rtol=1e-5)
    freed = []
    y.visit(lambda f: freed.append(f.outputs[0].data.clear_called))
    assert freed == [False, False, True, False, True, False]
    assert_allclose(y.parent.inputs[0].d, np.sin([13, 19]), rtol=1e-5)
    x.grad.zero()
    y.backward()
    assert_allclose(x.g, 12 * np.cos([13, 19]), rtol=1e-5)


@pytest.mark.parametrize("reads", [False, True])
@pytest.mark.parametrize("graph", [False, True])
def test_a_long_loop_stays_flat(graph, reads):
    h = V(np.zeros(2**16))
    (F.reshape(h + 1, (-1,)) * 1).d  # noqa: B018
    tracemalloc.start()
    with nn.no_grad(not graph):
        for turn in range(1, 60):
            h = F.reshape(h + 1, (-1,))
            assert not reads or h.d[0] == turn
        assert h.d[0] == 59
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * h.d.nbytes


def test_a_result_that_the_program_has_changed_is_not_freed():
    h = V([1, 2]) * 2
    h.d[0] = 9
    y = h + 1
    del h
    for _ in range(20):
        (V(0) + 1).d  # noqa: B018
        kept = [V(0) + 1 for _ in range(4)]
        kept[0].d  # noqa: B018
    assert y.parent.inputs[0].d.tolist() == [9, 4]


def test_grad_needs_nothing_that_was_freed(tier):
    x, w = V([1, 2]), V([0.25, 0.5], True)
    y = F.sum(F.tanh(w * 2 + x))
    x.d = 0
    (slope,) = nn.grad([y], [w])
    w.grad.zero()
    slope.backward()
    t = np.tanh([1.5, 3])
    assert_allclose(slope.d, 2 * (1 - t * t), rtol=1e-4)
    assert_allclose(w.g, -8 * t * (1 - t * t), rtol=1e-4)


def test_a_second_backward_pass_computes_freed_results_again(tier):
    h = (x := V([1, 2], True)) * 2
    y = F.sin(x * h.get_unlinked_variable(need_grad=False))
    x.grad.zero()
    for _ in range(2):
        y.backward(clear_buffer=True)
    assert_allclose(x.g, 2 * np.cos([2, 8]) * [2, 4], rtol=1e-5)


def test_a_dropped_graph_needs_no_collector(use_tier):
    use_tier("numpy")
    gc.disable()
    try:
        x = V([1, 2], True)
        F.sum(F.tanh(x) * 2).backward()
        assert x.function_references == []
    finally:
        gc.enable()


@pytest.fixture
def thresholds():
    before = gc.get_threshold()
    yield before
    gc.set_threshold(*before)


def chain(length):
    y = V([1, 2], True)
    for _ in range(length):
        y = F.sin(y)
    return y


def test_the_collector_waits_for_a_long_tape_and_no_longer(thresholds):
    gc.collect()
    searches = gc.get_stats()[0]["collections"]
    y = chain(1500)
    assert gc.get_stats()[0]["collections"] <= searches + 1
    y.d.sum()
    assert gc.get_threshold() == thresholds


@pytest.mark.parametrize("threshold", [0, 123])
@pytest.mark.parametrize("is_early", [False, True])
def test_the_collector_keeps_the_threshold_that_the_program_sets(thresholds, threshold, is_early):
    gc.set_threshold(threshold if is_early else 700)
    y = chain(100)
    if not is_early:
        gc.set_threshold(threshold)
    y.d.sum()
    assert gc.get_threshold() == (threshold, *thresholds[1:])


def test_a_threshold_that_the_program_saved_meanwhile_is_lowered_again(thresholds):
    y = chain(100)
    saved = gc.get_threshold()
    y.d.sum()
    gc.set_threshold(*saved)
    chain(100).d.sum()
    assert gc.get_threshold() == thresholds


def test_one_tape_may_end_while_another_looks_at_the_threshold(thresholds, monkeypatch):
    def overtaken():
        monkeypatch.setattr(gc, "get_threshold", look)
        seen = look()
        collector.resume()
        return seen

    look = gc.get_threshold
    collector.put_off()
    monkeypatch.setattr(gc, "get_threshold", overtaken)
    collector.put_off()
    collector.resume()
    assert gc.get_threshold() == thresholds


@pytest.mark.posix("it forks")
def test_a_forked_worker_does_not_wait_for_its_parent_s_tape(thresholds):
    y = chain(100)
    if (child := os.fork()) == 0:
        os._exit(gc.get_threshold() != thresholds)
    y.d.sum()
    assert os.waitpid(child, 0)[1] == 0


# Threads and interruptions


def test_another_thread_reads_and_writes_in_time():
    x, seen = V([1, 2]), []
    for work in lambda y: seen.append(y.d.tolist()), lambda y: x.data.fill(0):
        y = x * 2
        (thread := threading.Thread(target=work, args=[y])).start()
        thread.join()
        assert y.d.tolist() == [2, 4]
    assert seen == [[2, 4]]


def test_threads_that_share_weights_do_not_cut_each_others_tapes():
    w, results = V([1, 2]), {}

    def work(number):
        with nn.auto_forward():
            results[number] = [(w * number + turn).d.tolist() for turn in range(30)]

    mine = w + 1
    threads = [threading.Thread(target=work, args=[number]) for number in range(3)]
    for method in threading.Thread.start, threading.Thread.join:
        list(map(method, threads))
    assert mine.data.storage.is_expected
    assert results == {n: [[n + turn, 2 * n + turn] for turn in range(30)] for n in range(3)}


@pytest.mark.parametrize("method", ["compute", "deliver"])
@pytest.mark.parametrize("turn", range(3))
def test_ctrl_c_loses_nothing_and_repeats_nothing(use_tier, monkeypatch, method, turn):
    use_tier("numpy")
    real, calls = getattr(Run, method), iter(range(99))

    def interrupted(*arguments):
        made = real(*arguments)
        if next(calls) == turn:
            raise KeyboardInterrupt
        return made

    monkeypatch.setattr(Run, method, interrupted)
    w, h, terms = V([2], True), V([1]), [V([[value]]) for value in (0, 1, 0, 1)]
    for _ in range(3):
        h = h * w + 1
    F.batch_normalization(V([[4], [4]]), *terms, decay_rate=0.5)
    with pytest.raises(KeyboardInterrupt):
        h.d  # noqa: B018
    assert (h.d.tolist(), terms[2].d.tolist()) == ([15], [[2]])


def test_an_interrupted_backward_pass_leaves_a_zeroed_gradient(use_tier, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    use_tier("numpy")
    y = F.sum((w := V([1, 2], True)) * 3)
    y.backward()
    w.grad.zero()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "deliver", interrupted)
        y.backward()
    assert w.grad.zeroing and w.g.tolist() == [0, 0]


def test_a_failure_is_raised_once_and_leaves_no_wrong_value(use_tier, monkeypatch):
    def fail(*arguments):
        raise MemoryError

    use_tier("numpy")
    y = (x := V([1, 2])) * 2
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(Run, "compute", fail)
        y.d  # noqa: B018
    with pytest.raises(RuntimeError, match="never computed"):
        y + 1
    assert (x + 1).d.tolist() == [2, 3]


def test_labels_that_change_before_the_backward_pass_are_checked_again(use_tier):
    use_tier("numpy")
    labels = nn.Variable.from_numpy_array(np.array([[1]]))
    loss = F.softmax_cross_entropy(V([[1, 2]], True), labels)
    labels.d[...] = 2
    with pytest.raises(RuntimeError, match="holds 2"):
        loss.backward()
