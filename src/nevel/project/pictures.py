"""The learning curve and the confusion matrix, as PNG files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nevel.measure.figures import can_draw, png_figure
from nevel.project.confusion import Confusion
from nevel.project.history import Epoch

_MOST_MARKERS = 40
_MOST_LABELLED_CLASSES = 25


def learning_curve(path: Path, history: Sequence[Epoch], best: Epoch | None) -> None:
    """The cost and the monitors above, and the learning rates below."""
    if not can_draw(path):
        return
    with png_figure(path, (8, 5.5)) as figure:
        top, bottom = figure.subplots(2, sharex=True, height_ratios=(3.5, 1))
        _plot(top, history, [{"cost": epoch.cost, **epoch.scores} for epoch in history])
        _plot(bottom, history, [epoch.rates for epoch in history])
        values = np.concatenate([line.get_ydata() for line in top.lines])
        values = values[np.isfinite(values)]
        if values.size and 0 < values.min() < values.max() / 30:
            top.set_yscale("log")
            top.yaxis.set_major_formatter("{x:g}")
            top.yaxis.set_minor_formatter("")
        if best is not None:
            label = f"results.nnp (epoch {best.number})"
            top.axvline(best.number, color="0.4", linestyle=":", label=label)
        for axes in (top, bottom) if len(bottom.lines) > 1 else (top,):
            axes.legend(axes.lines, [line.get_label() for line in axes.lines], frameon=False)
        top.set_title("Learning curve", loc="left")
        bottom.set(xlabel="epoch", ylabel="learning rate")
        bottom.set_ylim(bottom=0)
        bottom.locator_params(axis="x", integer=True)


def confusion_matrix(path: Path, confusion: Confusion) -> None:
    """The colour of a cell is its share of its row."""
    if not can_draw(path):
        return
    counts, names = confusion.counts(), confusion.class_names
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(3.5 + 0.3 * len(names), 10)
    with png_figure(path, (side + 1, side)) as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        figure.colorbar(image, shrink=0.7, label="share of the label's rows")
        axes.set(xlabel=f"predicted ({confusion.output})", ylabel=f"label ({confusion.label})")
        axes.set_title(f"Accuracy {confusion.summary}", loc="left")
        if len(names) <= _MOST_LABELLED_CLASSES:
            slant = {"rotation": 45, "ha": "right"} if max(map(len, names)) > 5 else {}
            axes.set_xticks(range(len(names)), names, **slant)
            axes.set_yticks(range(len(names)), names)
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.55 else "black"
                axes.text(column, row, counts[row, column], ha="center", va="center", c=colour)


def _plot(axes: Any, history: Sequence[Epoch], values: Sequence[dict[str, float]]) -> None:
    for name in dict.fromkeys(name for each in values for name in each):
        points = [(e.number, v[name]) for e, v in zip(history, values, strict=True) if name in v]
        marker = "." if len(points) <= _MOST_MARKERS else None
        axes.plot(*zip(*points, strict=True), marker=marker, label=name)
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
