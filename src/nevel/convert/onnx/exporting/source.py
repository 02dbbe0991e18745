"""The part of a model that is exported: one network, as one executor runs it."""

from nevel.base.errors import listing
from nevel.convert.errors import ConversionError
from nevel.convert.inference import has_batch, network_named
from nevel.formats import loops, wiring
from nevel.formats.messages import Message
from nevel.formats.model import Model


class Source:
    """`name` is that of an executor or a network; None means the first executor."""

    def __init__(self, model: Model, name: str | None) -> None:
        executor, network = _choose(model, name)
        self.network = loops.unroll(network)
        self.place = f"the network {network.name!r}"
        self.variables = {each.name: each for each in self.network.variable}
        self.parameters = model.parameters
        functions = wiring.running_order(self.network, self.place)
        written = {name for function in functions for name in function.output}
        read = {name for function in functions for name in function.input}

        fed: list[str] = []
        self.generators = {
            each.name: each.initializer
            for each in self.network.variable
            if each.initializer.type and each.type != "Parameter"
        }
        """What fills a variable at each run. Each message has a `type` and a `multiplier`."""
        self.outputs = [name for name in self.variables if name in written - read]
        if executor is not None:
            fed = [each.variable_name for each in executor.data_variable]
            self.generators |= {each.variable_name: each for each in executor.generator_variable}
            self.outputs = [each.variable_name for each in executor.output_variable] or self.outputs
        self.outputs = list(dict.fromkeys(self.outputs))
        if unknown := [name for name in (*fed, *self.outputs) if name not in self.variables]:
            raise ConversionError(f"There is no variable {listing(unknown)} in {self.place}.")
        if not self.outputs:
            raise ConversionError(f"There is no output in {self.place}.")

        needed, self.functions = set(self.outputs), []
        for function in reversed(functions):
            if needed.intersection(function.output).difference(fed):
                needed.update(function.input)
                self.functions.append(function)
        self.functions.reverse()
        leaves = [name for name in self.variables if name in needed and name not in written]
        unfed = [name for name in leaves if name not in fed and name not in self.generators]
        self.weights = [name for name in unfed if self.variables[name].type == "Parameter"]
        if missing := [name for name in self.weights if name not in model.parameters]:
            raise ConversionError(f"There are no values for {listing(missing)} of {self.place}.")
        self.inputs = [name for name in dict.fromkeys(fed) if name in needed]
        self.inputs += [name for name in unfed if self.variables[name].type != "Parameter"]
        self.generated = [name for name in leaves if name in self.generators and name not in fed]

    def batch_size(self, wanted: int | None) -> int:
        own = self.network.batch_size or 1
        if wanted not in (None, own) and not has_batch(self.network):
            raise ConversionError(
                f"The batch size cannot be {wanted}: {self.place} was saved with fixed shapes."
            )
        return wanted or own


def _choose(model: Model, name: str | None) -> tuple[Message | None, Message]:
    proto = model.proto
    networks = list(dict.fromkeys(each.name for each in proto.network))
    executor = next((each for each in proto.executor if name in (None, each.name)), None)
    if executor is not None:
        name = executor.network_name
    elif name is None and len(networks) == 1:
        (name,) = networks
    if (network := network_named(model, name)) is None:
        wish = "Name what to export" if name is None else f"There is no {name!r} to export"
        raise ConversionError(
            f"{wish}. The executors are {listing([each.name for each in proto.executor])}, "
            f"and the networks {listing(networks)}."
        )
    return executor, network
