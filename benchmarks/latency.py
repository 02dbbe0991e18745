"""Holds latency estimates against measurements, on networks from a MobileNet-like search space.

    python -m benchmarks.latency [--networks N] [--side PIXELS] [--stages N] [--runs N]

The table is filled from other networks of the space, so no network's own time is in its estimate.
Filling and measuring take turns, because a shared host's speed drifts by more than the goal allows.
The exit status is 1 if the plan estimate misses its goal.
"""

import argparse
import sys
import time

import numpy as np

import nnabla as nn
import nnabla.functions as F
import nnabla.parametric_functions as PF
from nevel.graph import plan_at_once
from nevel.measure import FLOPsEstimator, LatencyGraphEstimator, PlanEstimator

STAGES = [(24, 2), (40, 2), (80, 2), (96, 1), (160, 2)]  # channels and stride
DEPTHS, KERNELS, EXPANSIONS = (1, 2, 3, 4), (3, 5, 7), (3, 6)
MOST_ERROR, LEAST_CORRELATION = 0.1, 0.95
TURNS, ROUNDS, WARM_UP, OUTLIERS = 7, 3, 3, 0.25
MOST_DRAWS = 2000


def draw_design(rng, stages):
    """For each stage, the kernel and the expansion of each of its blocks."""
    return tuple(
        tuple((int(rng.choice(KERNELS)), int(rng.choice(EXPANSIONS))) for _ in range(depth))
        for depth in rng.choice(DEPTHS, stages)
    )


def layer(x, channels, kernel=1, stride=1, group=1):
    """Layers of one shape share their weights between networks, as in a supernet."""
    with nn.parameter_scope(f"{x.shape[1]} {channels} {kernel} {group}"):
        pad, strides = (kernel // 2,) * 2, (stride,) * 2
        y = PF.convolution(x, channels, (kernel,) * 2, pad, strides, group=group, with_bias=False)
        return PF.batch_normalization(y, batch_stat=False)


def block(x, channels, stride, kernel, expansion):
    wide = x.shape[1] * expansion
    y = F.relu6(layer(x, wide))
    y = layer(F.relu6(layer(y, wide, kernel, stride, group=wide)), channels)
    return x + y if y.shape == x.shape else y


def network(design, side):
    x = nn.Variable.from_numpy_array(np.random.default_rng(0).random((1, 3, side, side), "float32"))
    x = F.relu6(layer(x, 16, kernel=3, stride=2))
    for stage, (blocks, (channels, stride)) in enumerate(zip(design, STAGES, strict=False)):
        for number, choices in enumerate(blocks):
            with nn.parameter_scope(f"{stage}/{number}"):
                x = block(x, channels, 1 if number else stride, *choices)
    return PF.affine(F.global_average_pooling(F.relu6(layer(x, 640))), 100)


def teachers_for(graphs, others, options):
    """Some of `others`, which between them have every step of `graphs`."""
    estimator, teachers = PlanEstimator(**options), []
    wanted = {key for graph in graphs for key in estimator.missing(graph)}
    for graph in others:
        if wanted.intersection(estimator.missing(graph)):
            estimator.predict(graph)
            teachers.append(graph)
            if not (wanted := {key for key in wanted if key not in estimator.table}):
                return teachers
    sys.exit(f"No other network of {MOST_DRAWS} has the step {min(wanted)}.")


def table_from(teachers, options):
    estimator = PlanEstimator(**options)
    for graph in teachers:
        estimator.predict(graph)
    return estimator.table


def laps_of(graphs, runs):
    """Each graph's seconds for `runs` runs. They alternate, so a busy moment hits all alike."""
    laps = [[] for _ in graphs]
    for _ in range(ROUNDS):
        for graph, own in zip(graphs, laps, strict=True):
            plan_at_once(graph)
            for number in range(WARM_UP + max(runs // ROUNDS, 1)):
                start = time.perf_counter()
                graph.forward(clear_buffer=True)
                own += [time.perf_counter() - start] * (number >= WARM_UP)
    return np.array(laps)


def rank_correlation(a, b):
    return np.corrcoef(np.argsort(np.argsort(a)), np.argsort(np.argsort(b)))[0, 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--networks", type=int, default=50)
    parser.add_argument("--side", type=int, default=128, help="of the picture")
    parser.add_argument(
        "--stages", type=int, default=len(STAGES), choices=range(1, len(STAGES) + 1)
    )
    parser.add_argument("--runs", type=int, default=30, help="of a network in each turn")
    arguments = parser.parse_args()

    rng = np.random.RandomState(0)
    designs = [draw_design(rng, arguments.stages) for _ in range(arguments.networks)]
    graphs = [network(design, arguments.side) for design in designs]
    drawn = (draw_design(rng, arguments.stages) for _ in range(MOST_DRAWS))
    others = (network(design, arguments.side) for design in drawn if design not in designs)

    options = {"n_run": arguments.runs, "n_warmup": WARM_UP, "outlier": OUTLIERS}
    by_plan, by_layer = PlanEstimator(**options), LatencyGraphEstimator(**options)
    teachers, laps = teachers_for(graphs, others, options), []
    for _ in range(TURNS):
        by_plan.table.merge(table_from(teachers, options))
        laps.append(laps_of(graphs, arguments.runs))
    measured = np.median(np.hstack(laps), axis=1) * 1e3
    start = time.perf_counter()
    estimates = {"plan estimate": np.array([by_plan.predict(graph) for graph in graphs])}
    each = (time.perf_counter() - start) / len(graphs)
    estimates["sum of lone layers"] = np.array([by_layer.predict(graph) for graph in graphs])

    print(by_plan.table.machine)
    print(f"{len(graphs)} networks take {measured.min():.2f} to {measured.max():.2f} ms.")
    print(f"{len(teachers)} others filled a table of {len(by_plan.table)} steps.")
    print(f"An estimate from it takes {each * 1e3:.0f} ms.\n")
    print(f"{'':20}{'over measured':>14}{'median error':>14}{'worst error':>13}{'rank corr.':>12}")
    for name, estimate in estimates.items():
        ratio = estimate / measured
        print(
            f"{name:20}{np.median(ratio):14.2f}{np.median(abs(ratio - 1)):14.1%}"
            f"{abs(ratio - 1).max():13.1%}{rank_correlation(estimate, measured):12.3f}"
        )
    flops = [FLOPsEstimator().predict(graph) for graph in graphs]
    print(f"{'FLOPs':20}{rank_correlation(flops, measured):53.3f}")
    planned = estimates["plan estimate"]
    close = np.median(abs(planned / measured - 1)) <= MOST_ERROR
    return not (close and rank_correlation(planned, measured) >= LEAST_CORRELATION)


if __name__ == "__main__":
    sys.exit(main())
