import zipfile

import numpy as np
import pytest

import nnabla.functions as F
from nevel.convert import releases
from nevel.ops import REGISTRY
from nnabla.utils import converter
from tests.convert.models import model_of, nevel, noise, run, saved


def text_of(path):
    return zipfile.ZipFile(path).read("network.nntxt").decode()


def test_the_table_names_each_function_once_and_only_what_exists():
    first = releases.releases()[0]
    later = releases.lacking(first)
    assert sorted(
        name for name in (*releases._table()[first], *later) if "." not in name
    ) == sorted(REGISTRY)
    for entry in (each for each in later if "." in each):
        kind, _, name = entry.partition("=")[0].partition(".")
        assert name in {*REGISTRY[kind].arguments, *(each.name for each in REGISTRY[kind].inputs)}


def test_no_release_has_a_function_of_nevel_s_own(monkeypatch):
    monkeypatch.setitem(REGISTRY, "Novelty", REGISTRY["ReLU"])
    assert releases.lacking("1.39.0")["Novelty"] == "nevel"
    assert "Novelty" in releases.functions_of() - releases.functions_of("1.39.0")


@pytest.mark.oracle
def test_the_last_release_has_the_functions_that_nnabla_has(oracle):
    source = f"import nnabla.function as f; print(*set({list(REGISTRY)}) & set(dir(f)))"
    assert set(oracle(source).splitlines()[-1].split()) == releases.functions_of("1.39.0")


def test_the_functions_of_a_release():
    support = converter.func_set_nnabla_support
    assert support() == set(REGISTRY)
    assert support("1.0.16") - support("v1.0.15") == {"RandomChoice", "Tile"}
    with pytest.raises(ValueError, match=r"no release '1\.12'. They run from 1\.0\.0 to 1\.39\.0"):
        support("1.12")


def test_newer_arguments_go_and_the_results_stay(tmp_path):
    def build(x):
        return F.leaky_relu(F.top_k_data(F.softplus(x), 2), 0.3, inplace=True)

    model, old = saved(tmp_path / "m.nnp", build, (2, 3)), tmp_path / "old.nnp"
    assert nevel("convert", "--nnp-version", "1.20.0", model, old) == 0
    assert "largest" in text_of(model)
    assert "largest" not in text_of(old)
    assert "softplus_param" in text_of(old)
    assert nevel("convert", "--nnp-version", "1.19.0", model, old) == 0
    assert "softplus_param" not in text_of(old)

    model, feeds = saved(tmp_path / "m.nnp"), {"x0": noise(4, 2, 6, 6)}
    assert nevel("convert", "--nnp-version", "1.0.0", model, old) == 0
    np.testing.assert_allclose(run(old, feeds)["y0"], run(model, feeds)["y0"], 1e-5)


def too_new(x):
    h = F.pad(F.softplus(F.erf(x), beta=2), (1, 1), "repeat")
    return F.top_k_data(h, 2, largest=False)


def test_all_that_a_release_lacks_is_listed(tmp_path, capsys):
    model = saved(tmp_path / "m.nnp", too_new, (2, 3))
    assert nevel("convert", "--nnp-version", "1.12.0", model, tmp_path / "old.nnp") == 255
    lines = [each.partition(" (at")[0].strip() for each in capsys.readouterr().err.splitlines()]
    assert lines[1:] == [
        "Erf: the function needs 1.31.0",
        "SoftPlus: beta=2.0 needs 1.20.0",
        "Pad: mode='repeat' needs 1.17.0",
        "TopKData: largest=False needs 1.31.0",
    ]
    assert list(tmp_path.iterdir()) == [model]

    nnp = converter.nnabla.NnpImporter(model).execute()
    assert "Erf" in converter.func_set_nnabla_support((nnp, "1.31.0"))
    with pytest.raises(ValueError, match="Erf"):
        converter.func_set_nnabla_support((nnp, "1.30.1"))


def test_a_newer_input_and_a_newer_flag_of_the_executor():
    model = model_of(lambda x, at, out: F.scatter_nd(x, at, out=out), (2,), (1, 2), (4,))
    with pytest.raises(ValueError, match=r"the input out needs 1\.10\.0"):
        releases.for_release(model, "1.9.0")
    model = model_of(F.tanh, (2, 3))
    model.proto.executor[0].no_image_normalization = True
    assert releases.for_release(model, "1.0.13").proto == model.proto
    with pytest.raises(ValueError, match="no_image_normalization"):
        releases.for_release(model, "1.0.12")
