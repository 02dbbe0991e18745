import inspect
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nnabla as nn
from nnabla.backward_function import affine, embed
from nnabla.function import Dummy
from nnabla.function_bases import function_api
from nnabla.grad import GradEndFunction
from tests.graph.test_semantics import V

SECOND_ORDER = """
import numpy as np, nnabla as nn
from nnabla.backward_function import batch_normalization as B, fused_batch_normalization as FB
rng = np.random.RandomState(0)
def V(rows, shift=0.5):
    return nn.Variable.from_numpy_array(np.float32(rng.rand(rows, 3) + shift))
arriving, given = [V(4), V(1), V(1)], [V(4), V(4), V(1), V(1), V(1), V(1)]
args, y = ([1], 0.9, 1e-5), V(4, -0.5)
with nn.auto_forward():
    found = [
        B.double_backward_for_batch(*arriving, *given, *args),
        B.double_backward_for_global(*arriving, *given, *args),
        FB.double_backward(*arriving, V(4), *given, y, V(4), *args, "relu", True),
        FB.double_backward(*arriving, None, *given, y, None, *args, "relu", False),
    ]
answer = [x for each in found for i in (0, 1, 3) for x in each[i].d.ravel().tolist()]
"""


@pytest.mark.oracle
def test_batch_norm_s_second_gradients_are_nnabla_s(oracle):
    exec(SECOND_ORDER, ours := {})
    theirs = json.loads(oracle(SECOND_ORDER + "print(answer)"))
    assert_allclose(ours["answer"], theirs, rtol=1e-3, atol=1e-4)


def test_the_rule_of_a_named_gradient_heeds_its_arguments():
    rng = np.random.RandomState(0)
    arriving, dy, w = (V(rng.randn(*shape)) for shape in [(2, 5, 3), (2, 5, 4), (3, 4)])
    rule = affine.affine_data_grad_backward
    with nn.auto_forward():
        g_dy, g_w = rule([arriving], [dy, w], [dy.shape, w.shape], [None], [(2, 5, 3)], base_axis=2)
    assert_allclose(g_dy.d, arriving.d @ w.d, atol=1e-5)
    assert_allclose(g_w.d, np.einsum("abi,abo->io", arriving.d, dy.d), atol=1e-5)


def test_named_gradients_refuse_what_their_op_does_not_take():
    assert str(inspect.signature(affine.AffineDataGrad)) == "(ctx, base_axis=1)"
    with pytest.raises(TypeError, match="too many"):
        affine.AffineDataGrad(None, 1, 2)
    with pytest.raises(RuntimeError, match="base_axis"):
        embed.EmbedFilterGrad(None, 2)


@pytest.mark.parametrize(("kind", "expected"), [(Dummy, 0), (GradEndFunction, [1, 1])])
def test_a_constant_function_runs_its_input_and_passes_no_gradient(kind, expected):
    h = (x := V([1, 2])) * 2
    x.g = h.g = 5
    y = kind(None)(h)
    y.forward()
    y.backward()
    assert (y.d.tolist(), h.d.tolist(), x.g.tolist()) == (expected, [2, 4], [5, 5])


def test_the_context_is_passed_in_and_shown():
    module, half = nn.context, nn.Context(["cpu:half"])
    scaled = function_api(lambda ctx, x, k=1: (ctx, x * k))
    with nn.context_scope(half):
        assert (scaled(2, k=3), module.current_ctx, module.context_level) == ((half, 6), half, 1)
    assert (module.context_level, str(inspect.signature(scaled))) == (0, "(x, k=1)")
