"""Ops whose forward pass changes their inputs. The literal numbers are nnabla's."""

import numpy as np
import pytest

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nevel.base.errors import GraphError
from nnabla.normalization_functions import BatchNormalizationInOutAdapter
from tests.ops import rows_layers
from tests.ops.rows_layers import Processes
from tests.variables import variable


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_mean_subtraction_counts_the_batch_in_its_mean_and_its_gradient(tier):
    x, mean, t = variable([[1, 2], [3, 6]], need_grad=True), variable([1, 1]), variable([2.5])
    y = F.mean_subtraction(x, mean, t)
    y.forward(clear_no_need_grad=True)
    y.backward()
    assert_close(y.d, [[-1 / 3, 0], [5 / 3, 4]])
    assert_close(x.g, np.full((2, 2), 5 / 6))
    assert_close([*mean.d, *t.d], [4 / 3, 2, 3])


W = [[1, 2, 0], [3, -1, 1]]
W_GRADIENT = [[0.14879, 0.30281, 0.25881], [-0.20327, 0.30281, 0.15822]]


@pytest.mark.parametrize("recompute", [False, True])
def test_spectral_norm_derives_and_repeats_the_step_that_it_took(tier, recompute):
    w, u = variable(W, need_grad=True), variable([1, 2])
    normalized = F.spectral_norm(w, u).apply(recompute=recompute)
    factor = variable(np.ones((2, 3)), need_grad=True)
    y = normalized * factor
    y.forward(clear_no_need_grad=True)
    y.backward(clear_buffer=True)
    assert_close(u.d, [0.29116, 0.95667])
    assert_close(w.g, W_GRADIENT)
    assert_close(factor.g, 0.30281 * np.array(W))


def test_a_gradient_node_sees_the_step_of_the_same_pass(tier):
    w, u = variable(W, need_grad=True), variable([1, 2])
    (gradient,) = nn.grad(F.spectral_norm(w, u), w)
    gradient.forward()
    assert_close(gradient.d, W_GRADIENT)


def test_two_uses_of_one_estimate_take_a_step_each(tier):
    w, u = variable(W), variable([1, 2])
    y = F.concatenate(F.spectral_norm(w, u), F.spectral_norm(w, u))
    for steps in (1, 2), (3, 4):
        y.forward()
        parts = [rows_layers.spectral_norm(w.d, np.array([1, 2]), itr=n)[0] for n in steps]
        assert_close(y.d, np.hstack(parts))


def test_the_first_spectral_norm_keeps_its_result_for_inference():
    with nn.parameter_scope("", {}):
        PF._spectral_norm_v1(variable(W), u_init=np.array([1.0, 2.0])).forward()
        assert_close(
            PF._spectral_norm_v1(variable(np.ones((2, 3))), test=True).d, 0.30281 * np.array(W)
        )


@pytest.mark.parametrize("axes", [[1], [2, 0]])
@pytest.mark.parametrize("wrap", [variable, nn.NdArray.from_numpy_array])
def test_fused_and_sync_batch_norm_on_any_axes_with_terms_left_out(axes, wrap):
    x, z = np.random.RandomState(0).randn(2, 3, 4, 5)
    others = tuple({0, 1, 2} - set(axes))
    centre = x.mean(others, keepdims=True)
    standard = (x - centre) / np.sqrt(x.var(others, keepdims=True) + 1e-5)
    mean = variable(np.zeros(centre.shape))
    with nn.auto_forward(wrap is variable):
        fused = F.fused_batch_normalization(wrap(x), None, None, mean, None, wrap(z[:1]), axes)
        synced = F.sync_batch_normalization(wrap(x), None, None, mean, None, Processes(), axes=axes)
    assert_close((fused.data if wrap is variable else fused).data, np.maximum(standard + z[:1], 0))
    assert_close((synced.data if wrap is variable else synced).data, standard)
    assert_close(mean.d, 0.19 * centre)


def test_the_adapter_merges_axes_and_parts_them_again():
    x, adapter = np.arange(120).reshape(2, 3, 4, 5), BatchNormalizationInOutAdapter(4, [3, 1])
    with nn.auto_forward():
        merged = adapter(variable(x))
        assert_close(merged.d, x.transpose(0, 2, 1, 3).reshape(2, 4, 15))
        assert_close(adapter.inv(merged).d, x)


@pytest.mark.parametrize(
    ("comm", "group", "error", "message"),
    [
        (Processes(), "node", GraphError, "`group` is 'node', but `comm` has only"),
        ("mpi", "world", TypeError, "`comm` must be a Communicator"),
        (None, "world", TypeError, "needs the argument `comm`"),
    ],
)
def test_sync_batch_norm_refuses_what_it_cannot_keep_in_step(comm, group, error, message):
    with nn.parameter_scope("", {}), pytest.raises(error, match=message):
        PF.sync_batch_normalization(nn.Variable((2, 3)), comm, group)
