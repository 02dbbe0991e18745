"""Searches for the best classifier of small pictures that runs within a latency budget.

Many candidates are estimated, which mostly runs nothing. The largest that fit are trained.

    python examples/latency_search.py [MILLISECONDS [CANDIDATES [STEPS]]]
"""

import sys

import numpy as np

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
import nnabla.solvers as S
from nevel.measure import FLOPsEstimator, PlanEstimator

SIDE, CLASSES, BATCH = 32, 4, 32
WIDTHS, DEPTHS = (16, 32, 64), (1, 2, 3)
STAGES, FINALISTS = 2, 3

Design = tuple[tuple[int, int], ...]
"""The width and the depth of each stage."""


def network(design: Design, x: nn.Variable) -> nn.Variable:
    for stage, (width, depth) in enumerate(design):
        for layer in range(depth):
            x = F.relu(PF.convolution(x, width, (3, 3), pad=(1, 1), name=f"{stage}/{layer}"))
        x = F.max_pooling(x, (2, 2))
    return PF.affine(F.global_average_pooling(x), CLASSES)


def stripes(rng: np.random.RandomState, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Stripes under noise. The class is their direction."""
    labels = rng.randint(CLASSES, size=(count, 1))
    angle = (np.pi * labels / CLASSES)[..., None, None]
    rows, columns = np.indices((SIDE, SIDE))
    phase = rng.uniform(0, 2 * np.pi, angle.shape)
    waves = np.sin(rows * np.cos(angle) + columns * np.sin(angle) + phase)
    return 0.4 * waves + rng.normal(size=waves.shape), labels


def accuracy(design: Design, steps: int) -> float:
    """Train a design from scratch, and score it on new pictures."""
    rng, x, t = (
        np.random.RandomState(1),
        nn.Variable((BATCH, 1, SIDE, SIDE)),
        nn.Variable((BATCH, 1)),
    )
    scores = network(design, x).apply(persistent=True)
    loss = F.mean(F.softmax_cross_entropy(scores, t))
    solver = S.Adam(0.003)
    solver.set_parameters(nn.get_parameters())
    hits = []
    for _ in range(steps):
        x.d, t.d = stripes(rng, BATCH)
        loss.forward(clear_no_need_grad=True)
        hits.append(np.mean(scores.d.argmax(1) == t.d[:, 0]))  # it has not seen this batch yet
        solver.zero_grad()
        loss.backward(clear_buffer=True)
        solver.update()
    return float(np.mean(hits[-10:]))


def main(budget: float = 0.25, candidates: int = 40, steps: int = 100) -> None:
    rng, latency = np.random.RandomState(0), PlanEstimator(outlier=0.1)
    fitting: dict[Design, tuple[float, float]] = {}
    measured = 0
    for _ in range(candidates):
        design = tuple((int(rng.choice(WIDTHS)), int(rng.choice(DEPTHS))) for _ in range(STAGES))
        with nn.parameter_scope("", {}):
            y = network(design, nn.Variable((1, 1, SIDE, SIDE)))
        measured += bool(latency.missing(y))
        if (milliseconds := latency.predict(y)) <= budget:
            fitting[design] = FLOPsEstimator().predict(y), milliseconds
    print(f"{candidates} candidates, {measured} of them run; {len(fitting)} fit in {budget} ms")
    if not fitting:
        sys.exit("Give a larger budget.")

    scored = []
    for design in sorted(fitting, key=fitting.__getitem__)[-FINALISTS:]:
        with nn.parameter_scope("", {}):
            scored.append((accuracy(design, steps), design))
        print(f"{design}: {fitting[design][1]:.3f} ms, accuracy {scored[-1][0]:.2f}")
    print("best:", max(scored)[1])


if __name__ == "__main__":
    main(*(kind(text) for kind, text in zip((float, int, int), sys.argv[1:], strict=False)))
