"""The part of a model that answers: one executor, its network and that network's parameters."""

import copy
from collections.abc import Iterable, Mapping

from numpy.random import RandomState

from nevel.base.errors import listing
from nevel.convert.errors import ConversionError
from nevel.formats import loops, schema, wiring
from nevel.formats.messages import Message
from nevel.formats.model import Model
from nevel.formats.parameters import SavedParameter
from nevel.formats.replacing import parameters_of
from nevel.graph import Variable
from nevel.models.nnp import rebatch
from nevel.models.nnp.initial import initial_values
from nevel.models.nnp.network import Network, Overrides, build_network
from nevel.models.nnp.scaling import scalings


def executors_of(model: Model) -> list[Message]:
    """The model's executors. If it has none, one that runs its only network from end to end."""
    if model.proto.executor:
        return list(model.proto.executor)
    if len(model.proto.network) != 1:
        names = [each.name for each in model.proto.network]
        raise ConversionError(
            f"The model has no executor to choose a network. It has these: {listing(names)}."
        )
    return [wiring.executor_for(loops.unroll(model.proto.network[0], brackets=False), "runtime")]


def network_named(model: Model, name: str | None) -> Message | None:
    """If merged files repeat a name, their weights are mixed, and neither network is safe."""
    networks = [each for each in model.proto.network if each.name == name]
    if any(each != networks[0] for each in networks[1:]):
        raise ConversionError(
            f"Different networks are called {name!r}. To take only the weights of a file, "
            "first convert it to an .h5 file."
        )
    return networks[0] if networks else None


def network_of(model: Model, executor: Message) -> Message:
    if (network := network_named(model, executor.network_name)) is not None:
        return network
    raise ConversionError(
        f"The executor {executor.name!r} runs the network {executor.network_name!r}, "
        "which the model lacks."
    )


def names_of(entries: Iterable[Message]) -> list[str]:
    """The variables in one of an executor's lists."""
    return [each.variable_name for each in entries]


def alone(model: Model, index: int = 0) -> Model:
    """A copy with nothing but the executor of this number and what it needs. Arrays are shared."""
    executors = executors_of(model)
    if not 0 <= index < len(executors):
        raise ConversionError(
            f"The model has {len(executors)} executor(s), so none is number {index}."
        )
    network = network_of(model, executors[index])
    used = {each.name for each in parameters_of(network)}
    proto = schema.NNablaProtoBuf(network=[network], executor=[executors[index]])
    if scalings(model.proto, executors[index]) == {False}:  # the datasets that say so stay behind
        proto.executor[0].no_image_normalization = True
    return Model(proto, {name: each for name, each in model.parameters.items() if name in used})


def runnable(model: Model, index: int = 0) -> Model:
    """The same, with its loops written out, and with every variable and value that it names."""
    model = alone(model, index)
    model.proto = loops.unroll_all(model.proto, brackets=False)
    (network,), (executor,) = model.proto.network, model.proto.executor
    declared = {each.name for each in network.variable}
    listed = (*executor.data_variable, *executor.generator_variable, *executor.output_variable)
    if unknown := [name for name in names_of(listed) if name not in declared]:
        raise ConversionError(
            f"The executor {executor.name!r} names {listing(unknown)}, which its network lacks."
        )
    if not executor.output_variable:
        raise ConversionError(f"The executor {executor.name!r} has no output.")
    if lost := [each.name for each in parameters_of(network) if each.name not in model.parameters]:
        raise ConversionError(
            f"There are no values for {listing(lost)}. Add the file that holds them to the inputs."
        )
    return model


def read_constants_directly(model: Model) -> None:
    """Drop from a model that is `alone` each `Unlink` of a parameter, which only training needs."""
    (network,), (executor,), stored = model.proto.network, model.proto.executor, model.parameters
    kept = names_of([*executor.output_variable, *executor.data_variable, *executor.loss_variable])
    sources = {
        each.output[0]: each.input[0]
        for each in network.function
        if each.type == "Unlink" and each.input[0] in stored and each.output[0] not in kept
    }
    for function in list(network.function) if sources else ():
        function.input[:] = [sources.get(name, name) for name in function.input]
        if sources.keys() & set(function.output):
            network.function.remove(function)
    for variable in [each for each in network.variable if each.name in sources]:
        network.variable.remove(variable)


def initialize(model: Model) -> None:
    """Give each parameter that has no values those that its initializer draws."""
    rng = RandomState(0)
    for network in (*(network_of(model, e) for e in model.proto.executor), *model.proto.network):
        for each in parameters_of(network):
            if each.name not in model.parameters:
                shape = wiring.resolve_shape(each.shape.dim, network.batch_size or 1)
                values = initial_values(each.initializer, shape, rng)
                model.parameters[each.name] = SavedParameter(values, need_grad=True)


def has_batch(network: Message) -> bool:
    return any(-1 in each.shape.dim for each in network.variable)


def set_batch_size(network: Message, size: int) -> None:
    """Change a network's batch size, even if it was saved with fixed shapes."""
    if size < 1:
        raise ConversionError(f"The batch size is {size}, but must be 1 or more.")
    if not has_batch(network) and size != (network.batch_size or 1):
        freed = network if loops.has_loops(network) else rebatch.freed(network)
        if not has_batch(freed):
            raise ConversionError(
                f"The batch size cannot be {size}: the network {network.name!r} has fixed shapes."
            )
        network.CopyFrom(freed)
    network.batch_size = size


def graph_of(network: Message, values: Mapping[str, SavedParameter] | None = None) -> Network:
    """A graph that leaves the parameter scope alone. Without `values` it is good for shapes."""
    if not network.batch_size:
        network = copy.deepcopy(network)
        network.batch_size = 1
    leaves = {
        each.name: Variable(wiring.resolve_shape(each.shape.dim, network.batch_size))
        for each in parameters_of(network)
    }
    if values is not None:
        for name, variable in leaves.items():
            variable.d = values[name].array
    return build_network(network, overrides=Overrides(leaves))
