import importlib
import re
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest

import nnabla as nn
from nevel.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "imagenet"
MODEL = "--depth 8 --width 16 --num-classes 10 --image-shape 3,16,16"


@pytest.fixture
def example(monkeypatch, use_tier):
    """Imports a module of the example."""
    use_tier("interpret")
    monkeypatch.syspath_prepend(EXAMPLE)
    with nn.parameter_scope("", {}):
        yield importlib.import_module
    for path in EXAMPLE.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.fixture
def run(example, capsys):
    def run(flags):
        with nn.parameter_scope("", {}):
            example("train").main(f"{MODEL} {flags}".split())
        return capsys.readouterr().out.splitlines()

    return run


def test_it_learns_real_digits_and_predicts(example, run, tmp_path):
    example("digits").write_digits(tmp_path)
    for part in ("train", "val"):
        assert main(["pack", f"{tmp_path}/{part}", f"{tmp_path}/{part}.rec"]) == 0
    *_, last = run(
        f"--data-train {tmp_path}/train.rec --data-val {tmp_path}/val.rec --data-backend mxnet "
        "--data-val-resize 16 --min-random-area 0.9 --random-mirror 0 --batch-size 48 "
        f"--num-epochs 2 --warmup-epochs 0.2 --lr 0.1 --checkpoints {tmp_path}/out"
    )
    top1, top5 = map(float, re.findall(r"([\d.]+)%", last))
    assert top1 > 90 and top5 > 97
    zero = min((tmp_path / "val" / "0").iterdir())
    assert run(f"--checkpoints {tmp_path}/out --data-pred {zero}")[0].startswith("class 0")


def test_a_resumed_run_is_the_unbroken_one(example, run, rec, tmp_path, monkeypatch):
    flags = f"--data-train {rec} --data-backend mxnet --num-classes 23 --batch-size 16 --mixup 0.4"
    flags += f" --warmup-epochs 2 --lr 0.05 --checkpoints {tmp_path}"
    unbroken = run(f"{flags}/a --num-epochs 2")
    assert run(f"{flags}/b --num-epochs 1") + run(f"{flags}/b --num-epochs 2") == unbroken
    assert sorted(path.name for path in (tmp_path / "b").iterdir()) == [
        "solver_2.h5",
        "weights_2.h5",
    ]
    weights = []
    for folder in "ab":
        with nn.parameter_scope("", {}):
            nn.load_parameters(f"{tmp_path}/{folder}/weights_2.h5")
            weights.append(nn.get_parameters()["stem/conv/W"].d)
    np.testing.assert_array_equal(*weights)
    with pytest.raises(SystemExit, match=r"weights_2\.h5 is of another model"):
        run(f"{flags}/b --depth 14")
    with pytest.raises(SystemExit, match="but --num-classes is 5"):
        run(f"{flags}/c --num-classes 5")


@pytest.mark.parametrize("layouts", ["NCHW NCHW NCHW NCHW", "NCHW NHWC NCHW NHWC"])
def test_resnet_50_has_the_published_size(example, layouts):
    args = example("train").parse(["--checkpoints", "unused"])
    args.input_layout, args.conv_layout, args.batchnorm_layout, args.pooling_layout = (
        layouts.split()
    )
    args.width = 4
    scores = example("resnet").resnet(nn.Variable((2, 3, 224, 224)), args, training=True)
    sizes = {name: p.size for name, p in nn.get_parameters().items()}
    # At 16 times the width, a weight grows 16 times for each of its axes that counts channels.
    twice = [name for name in sizes if name.endswith("conv/W") and not name.startswith("stem")]
    growth = dict.fromkeys(twice, 256) | {"scores/affine/b": 1}
    assert sum(size * growth.get(name, 16) for name, size in sizes.items()) == 25_557_032
    assert scores.shape == (2, 1000)


@pytest.mark.parametrize("flags, gamma", [([], 1), (["--zero-gamma"], 0)])
def test_a_block_s_last_gamma(example, flags, gamma):
    args = example("train").parse([*MODEL.split(), "--checkpoints", "unused", *flags])
    example("resnet").resnet(nn.Variable((2, 3, 16, 16)), args, training=True)
    assert (nn.get_parameters()["stage1/block0/expand/bn/gamma"].d == gamma).all()


def test_the_recipe_s_arithmetic(example):
    recipe = example("recipe")
    args = Namespace(lr=2, warmup_epochs=4, num_epochs=10, num_classes=4, label_smoothing=0.2)
    rates = [recipe.learning_rate(args, epochs) for epochs in (0, 1, 4, 6, 7, 10)]
    assert rates == pytest.approx([0, 0.5, 2, 1.5, 1, 0])
    targets = recipe.smoothed(np.array([0.0, 3.0]), args)
    np.testing.assert_allclose(targets, [[0.85, 0.05, 0.05, 0.05], [0.05, 0.05, 0.05, 0.85]])
    images = np.array([0, 1], np.float32).reshape(2, 1, 1, 1)
    recipe.mix_up(images, targets, 1, np.random.default_rng(0))
    np.testing.assert_allclose(targets[:, 3], 0.05 + 0.8 * images.ravel(), atol=1e-6)
    assert (images % 1 > 0).all()
    scores = np.tile(np.arange(7), (3, 1))
    assert recipe.hits(scores, np.array([6, 2, 1])).tolist() == [1, 2, 3]
