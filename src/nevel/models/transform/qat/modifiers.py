"""The two conversions: one puts recorders at a graph's sites, the other puts rounding there."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import nevel.nn.functions as F
from nevel.base.errors import GraphError
from nevel.engine.array import nvidia
from nevel.graph import Function, Variable
from nevel.graph.nodes import as_tuple
from nevel.models.transform.channels import DEPTHWISE, LINEAR
from nevel.models.transform.converter import FunctionModifier, Graph, Inputs, rebuilt
from nevel.models.transform.derived import values
from nevel.models.transform.qat.config import PrecisionMode, QATConfig
from nevel.models.transform.qat.ranges import RecorderCallback, store_scale
from nevel.models.transform.qat.sites import Site, Sites, outermost
from nevel.nn.parameters import parameter_scope
from nevel.ops.type_numbers import type_number

Scale = tuple[Variable, Variable]
"""With its zero point."""

_BIAS_TYPE = np.dtype(np.int32)
"""That of the sums of products, to which hardware adds a bias."""
_BIAS_STEPS = 2**24
"""The most steps that a bias starts with. It leaves room to grow, and float32 counts no further."""


def _recorder(config: QATConfig, site: Site) -> type[RecorderCallback]:
    return config.recorder_weight if site.is_weight else config.recorder_activation


def _channels(config: QATConfig, site: Site) -> dict[str, Any]:
    """Keywords for a recorder. A program's own may not know them, so they come only if needed."""
    wanted = config.channel_wise and site.channel_axes
    return {"axes": site.channel_axes, "channel_wise": True} if wanted else {}


class _SiteModifier(FunctionModifier):
    def __init__(self, functions_ranks: Mapping[Function, int], config: QATConfig | None) -> None:
        self._ranks, self._config = functions_ranks, config or QATConfig()
        super().__init__()

    def begin(self, graph: Graph) -> None:
        super().begin(graph)
        if graph.functions and self._ranks.keys().isdisjoint(graph.functions):
            raise GraphError(
                "`functions_ranks` belongs to another graph. Record the ranks of the graph that "
                "this modifier gets, and give it a GraphConverter of its own."
            )
        for f in graph.functions:
            _check_description(self._config, f)
        self._left_alone = outermost(graph, self._config)
        self._scopes = {f: f"{f.name}-{self.get_function_rank(f)}" for f in graph.functions}
        self._sites = Sites(graph, self._scopes)
        self._shared: dict[tuple[Variable, Site], Variable] = {}
        for f in filter(self.check, graph.functions):
            self._sites.add_inputs(f)
            if self._config.recorder_position is QATConfig.RecorderPosition.BOTH:
                self._sites.add_outputs(f)

    def finish_up(self) -> None:
        self.begin(Graph())
        super().finish_up()

    def get_function_rank(self, f: Function) -> int:
        """The number of `f` in its graph, or -1 if it is only there for training."""
        return self._ranks.get(f, -1)

    def check(self, f: Function) -> bool:
        """Whether the inputs of `f` are to be quantised."""
        listed = not self._config.record_layers or f.name in self._config.record_layers
        return listed and f.name != "BatchNormalization" and f not in self._left_alone

    def _sites_of(self, f: Function) -> list[Site | None]:
        return [self._sites.of_input.get((f, position)) for position in range(len(f.inputs))]

    def _once(self, x: Variable, site: Site | None, made: Variable) -> Variable:
        """`made` from `x` at `site`, or what an earlier reader has made from it there."""
        return made if site is None else self._shared.setdefault((x, site), made)

    def _with_results(self, f: Function, inputs: Inputs) -> list[tuple[Variable, Site | None]]:
        made = rebuilt(f, inputs)
        sites = map(self._sites.of_output.get, f.outputs)
        return list(zip(as_tuple(made), sites, strict=True))


class QuantizeNonQNNToRecordingModifier(_SiteModifier):
    """Records the range of each tensor that `config` quantises; without `training`, only reads it.

    `functions_ranks` comes from a `FunctionsRankRecorder` that has visited the graph.
    """

    def __init__(
        self,
        functions_ranks: Mapping[Function, int],
        config: QATConfig | None = None,
        training: bool = True,
    ) -> None:
        super().__init__(functions_ranks, config)
        self._training = training

    def modify(self, f: Function, inputs: Inputs) -> list[Variable]:
        results = self._with_results(f, self.add_recorder(f, inputs, self._config))
        return [self._recorded(y, site, self._config) for y, site in results]

    def add_recorder(self, f: Function, inputs: Inputs, cfg: QATConfig) -> Inputs:
        """`inputs`, with a recorder on each that is to be quantised."""
        pairs = zip(inputs, self._sites_of(f), strict=True)
        return self.share_recorder(f, inputs, [self._recorded(*each, cfg) for each in pairs], cfg)

    def share_recorder(
        self, f: Function, inputs: Inputs, new_inputs: Inputs, cfg: QATConfig
    ) -> Inputs:
        """`new_inputs`, but for those of `inputs` that have the same recorder already."""
        return list(map(self._once, inputs, self._sites_of(f), new_inputs))

    def _recorded(self, x: Variable, site: Site | None, config: QATConfig) -> Variable:
        if site is None:
            return x
        with parameter_scope(site.scope):
            record = _recorder(config, site)()
            return record(x, training=self._training, name=site.name, **_channels(config, site))


class QuantizeRecordingToTrainingModifier(_SiteModifier):
    """Rounds each tensor whose range was recorded. It takes the graph without its recorders."""

    class SimulatedQNN:
        """Computes on floats that have been through `config.dtype` and back."""

        def __init__(self, config: QATConfig) -> None:
            self.options: Any = config.round_mode, config.narrow_range, config.dtype

        def __call__(self, x: Variable, scale: Scale) -> Variable:
            return F.dequantize_linear(F.quantize_linear(x, *scale, *self.options), *scale)

    def __init__(
        self, functions_ranks: Mapping[Function, int], config: QATConfig | None = None
    ) -> None:
        super().__init__(functions_ranks, config)
        check_config(self._config)
        self._simulate = self.SimulatedQNN(self._config)

    def begin(self, graph: Graph) -> None:
        super().begin(graph)
        self._scales: dict[Variable, Scale] = {}
        for f in graph.functions:
            if f.name == "Add2" and not self.check(f):
                self._sites.align_sum(f)

    def modify(self, f: Function, inputs: Inputs) -> list[Variable]:
        rounded: Inputs = []
        for position, (x, site) in enumerate(zip(inputs, self._sites_of(f), strict=True)):
            if (
                site is not None
                and position == 2
                and f.name in LINEAR + DEPTHWISE
                and self.check(f)
            ):
                rounded.append(self._bias(x, site, rounded))
            else:
                rounded.append(self._once(x, site, self._rounded(x, site)))
        return [self._rounded(y, site) for y, site in self._with_results(f, rounded)]

    def _rounded(self, x: Variable, site: Site | None) -> Variable:
        if site is None:
            return x
        config = self._config
        options = _channels(config, site)
        if config.zero_point or np.dtype(config.dtype).kind == "u":
            options["centred_in"] = config.dtype
        with parameter_scope(site.scope):
            scale, zero_point = _recorder(config, site).get_scale_zeropoint(
                x,
                narrow_range=config.narrow_range,
                round_method=config.pow2.value,
                name=site.name,
                **options,
            )
        if scale is None or zero_point is None:
            raise GraphError(
                f"No range is recorded for {site.scope}/{site.name}. First run the graph that "
                "QuantizeNonQNNToRecordingModifier makes with the same `config`."
            )
        y = self._simulate(x, (scale, zero_point))
        self._scales[y] = scale, zero_point
        return y

    def _bias(self, b: Variable, site: Site, factors: Inputs) -> Variable:
        """It is added to products of integers, so its scale is the product of theirs."""
        if (config := self._config).skip_bias:
            return b
        x_scale, w_scale = (values(self._scales[each][0]).astype(float) for each in factors)
        shape = b.shape if w_scale.size > 1 else (1,) * b.ndim
        scale = np.resize(x_scale.item() * w_scale, shape)  # a deconvolution's groups share scales
        steps = abs(values(b)) / scale
        steps = steps if w_scale.size > 1 else steps.max()
        scale *= 2 ** np.ceil(np.log2(np.maximum(steps / _BIAS_STEPS, 1)))  # for tiny weights
        with parameter_scope(site.scope):
            step, zero = store_scale("b", scale, 0)
        integers = F.quantize_linear(b, step, zero, config.round_mode, False, _BIAS_TYPE)
        return F.dequantize_linear(integers, step, zero)


class PortableBiasModifier(FunctionModifier):
    """Spells out the rounding of biases, since nnabla's `quantize_linear` knows only 8 bits."""

    def modify(self, f: Function, inputs: Inputs) -> Variable | None:
        if f.name != "QuantizeLinear" or f.arguments["dtype"] != type_number(_BIAS_TYPE):
            return None
        x, scale, zero_point = inputs
        return F.round(x / scale) + zero_point


def check_config(config: QATConfig) -> None:
    if config.precision_mode is not PrecisionMode.SIM_QNN:
        raise ValueError(f"`precision_mode` is {config.precision_mode}, but only SIM_QNN exists.")
    if config.ext_name not in ("cpu", "cuda", "cudnn"):
        raise ValueError(f"`ext_name` is {config.ext_name!r}, not 'cpu', 'cuda' or 'cudnn'.")


def _check_description(config: QATConfig, f: Function) -> None:
    """Refuse a graph that is not what `config` says."""
    if config.channel_last and f.name in LINEAR and f.arguments.get("channel_last") is False:
        raise GraphError(f"`config` has channel_last=True, but a {f.name} has its channels first.")
    fits = f.place.device.startswith(config.ext_name) or config.ext_name == QATConfig.ext_name
    if not (fits or (config.ext_name == "cuda" and nvidia.cpu_stands_in())):
        raise GraphError(
            f"`config` has ext_name={config.ext_name!r}, but a {f.name} runs on {f.place.device}."
        )
