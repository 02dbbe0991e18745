"""One network's latency by every method: as text, as a chart and as a trace."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from nevel.graph import Function
from nevel.measure.figures import can_draw, png_figure
from nevel.measure.layer_latency import LatencyGraphEstimator
from nevel.measure.machine import Machine
from nevel.measure.plan_latency import PlanEstimator
from nevel.measure.replica import Graph
from nevel.measure.trace import Span, write_trace

_LONGEST_LABEL = 48


@dataclasses.dataclass(frozen=True)
class LatencyReport:
    title: str
    layers: list[Span]
    steps: list[Span]
    measured: float | None
    """Seconds for the whole network; None if it cannot run, or the table is of another machine."""

    @classmethod
    def of(
        cls,
        title: str,
        graph: Graph,
        names: Mapping[Function | None, str],
        by_layer: LatencyGraphEstimator,
        by_plan: PlanEstimator,
    ) -> Self:
        layers = [
            Span(f"{names[node]} ({node.name})", latency / by_layer.second)
            for node, latency in by_layer.layers(graph)
        ]
        steps, measured = by_plan.steps(graph), None
        if by_plan.table.machine == Machine.here(by_plan.context):
            with by_plan.tolerating():
                measured = by_plan.measure(graph) / by_plan.second
        return cls(title, layers, steps, measured)

    @property
    def totals(self) -> list[Span]:
        return [
            Span("sum of lone layers", sum(each.seconds for each in self.layers)),
            Span("plan estimate", sum(each.seconds for each in self.steps)),
            *([] if self.measured is None else [Span("measured", self.measured)]),
        ]

    def costliest(self, count: int) -> list[Span]:
        return sorted(self.layers, key=lambda layer: -layer.seconds)[:count]

    def text(self, count: int) -> str:
        """The `count` costliest layers with their shares of the sum, and the totals."""
        whole = self.totals[0].seconds or 1
        layers = [f"{_ms(t)} {t / whole:4.0%}  {name}" for name, t in self.costliest(count)]
        totals = [f"{_ms(seconds)}       {name}" for name, seconds in self.totals]
        return "\n".join([self.title, *layers, "", *totals])

    def write_trace(self, path: Path) -> None:
        write_trace(path, {"lone layers": self.layers, "steps of the plan": self.steps})

    def draw(self, path: Path, count: int) -> None:
        if not can_draw(path):
            return
        parts = {"In all": self.totals, "The costliest layers, each alone": self.costliest(count)}
        heights = [len(spans) + 1 for spans in parts.values()]
        with png_figure(path, (9, 1.5 + 0.26 * sum(heights))) as figure:
            figure.suptitle(self.title, fontsize="medium")
            panels = figure.subplots(2, height_ratios=heights)
            for axes, (heading, spans) in zip(panels, parts.items(), strict=True):
                bars = axes.barh(range(len(spans)), [each.seconds * 1e3 for each in spans])
                axes.bar_label(bars, fmt="%.3g", padding=3)
                axes.set_yticks(range(len(spans)), [s.name[-_LONGEST_LABEL:] for s in spans])
                axes.set_title(heading, loc="left")
                axes.spines[["top", "right"]].set_visible(False)
                axes.invert_yaxis()
            panels[1].set_xlabel("milliseconds")


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:10.3f} ms"
