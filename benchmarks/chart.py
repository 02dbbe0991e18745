"""Draws the README's chart from the race's results, and prints the manual's tables.

python ../shared/bench/race.py ... --json race.json
python -m benchmarks.chart race.json docs/race.svg
"""

import argparse
import json
import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

CONTESTANTS = {
    "nevel": ("nevel", "#0b63c5"),
    "nnabla": ("nnabla", "#444444"),
    "torch": ("PyTorch", "#ee8866"),
    "torch-compile": ("torch.compile", "#eedd88"),
    "onnxruntime": ("ONNX Runtime", "#44bb99"),
    "openvino": ("OpenVINO", "#bbbbbb"),
}


def best_peer(rows):
    return min(row["ms"] for variant, row in rows.items() if variant != "nevel")


def lead(rows):
    return best_peer(rows) / rows["nevel"]["ms"]


def draw(results, path):
    figure = Figure((9, 3.1), layout="constrained")
    axes, width, bars = figure.subplots(), 0.9 / len(CONTESTANTS), {}
    for place, rows in enumerate(results.values()):
        for number, variant in enumerate(each for each in CONTESTANTS if each in rows):
            name, color = CONTESTANTS[variant]
            x = place + (number - (len(rows) - 1) / 2) * width
            bars[name] = axes.bar(x, best_peer(rows) / rows[variant]["ms"], width, color=color)
            if variant == "nevel":
                axes.bar_label(bars[name], fmt="%.2f", color=color, weight="bold")
    axes.axhline(1, color="black", linewidth=0.5)
    axes.set_xticks(range(len(results)), [job.replace("-", "\n") for job in results])
    axes.set_ylabel("Speed; the best peer is 1")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(bars.values(), bars, loc="outside upper center", ncols=len(bars), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "race"}):
        figure.savefig(path, metadata={"Date": None})


def table(results, cell):
    """Rows of Markdown, with `cell(row)` for each job and contestant."""
    variants = [each for each in CONTESTANTS if any(each in rows for rows in results.values())]
    yield f"| Job | {' | '.join(CONTESTANTS[each][0] for each in variants)} |"
    yield "|---|" + "--:|" * len(variants)
    for job, rows in results.items():
        yield f"| {job} | {' | '.join(cell(rows[v]) if v in rows else '' for v in variants)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path, help="what the race wrote with --json")
    parser.add_argument("chart", type=Path, help="the picture to write")
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())
    draw(results, arguments.chart)

    leads = [lead(rows) for rows in results.values()]
    times = table(results, lambda row: f"{float(format(row['ms'], '.3g')):,g}")
    for line, last in zip(times, ["Lead", "--:", *(f"{x:.2f}" for x in leads)], strict=True):
        print(line, last, "|")
    print(f"\nThe geometric mean of the leads is {statistics.geometric_mean(leads):.2f}.\n")
    print(*table(results, lambda row: f"{row['peak_mb']:.0f} / {row['first_s']:.1f}"), sep="\n")


if __name__ == "__main__":
    main()
