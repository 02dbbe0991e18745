"""`NnpLoader`: open a model, and build its networks for inference or further training."""

from collections import OrderedDict
from collections.abc import Container, Iterable

from numpy.random import RandomState

from nevel.base.errors import GraphError, listing
from nevel.base.logger import logger
from nevel.formats import streams
from nevel.formats.errors import ModelError
from nevel.formats.messages import Message
from nevel.formats.model import FORMATS, read_model
from nevel.graph import Variable
from nevel.nnp.errors import UnknownNameError
from nevel.nnp.network import Network, Overrides, build_network, missing_parameters
from nevel.nnp.passes import NnpNetworkPass
from nevel.parameters import parameter_scope, set_parameter
from nevel.parameters.files import install
from nevel.parameters.scopes import Scope


class NnpNetwork:
    """The graph of one network. Set `inputs[name].d`, then call `outputs[name].forward()`.

    It is built from a `Network` message and the parameters of the current scope.
    """

    def __init__(
        self,
        proto_network: Message,
        batch_size: int | None,
        callback: NnpNetworkPass | None,
        rng: RandomState | None = None,
    ) -> None:
        overrides = Overrides()
        if callback is not None:
            if not isinstance(callback, NnpNetworkPass):
                raise TypeError(f"`callback` must be an NnpNetworkPass, not {callback!r}.")
            proto_network, overrides = callback.edit(proto_network)
        self._network: Network = build_network(proto_network, batch_size, rng, overrides)

    @property
    def inputs(self) -> dict[str, Variable]:
        return self._network.inputs

    @property
    def outputs(self) -> dict[str, Variable]:
        return self._network.outputs

    @property
    def variables(self) -> dict[str, Variable]:
        """Every variable by name: inputs, parameters and all results."""
        return self._network.variables

    @property
    def parameters(self) -> dict[str, Variable]:
        return self._network.parameters


class NnpLoader:
    """The networks and parameters of a model file, or of a list of files.

        network = NnpLoader("results.nnp").get_network("MainRuntime", batch_size=1)

    The parameters are loaded into the dictionary `scope`, or else one of the loader's own, and
    are shared by its networks. `extension` is the format of a file object.
    """

    def __init__(
        self,
        filepath: streams.File | Iterable[streams.File],
        scope: Scope | None = None,
        extension: str = ".nntxt",
    ) -> None:
        files = streams.as_list(filepath)
        self._name = streams.names_of(files)
        model = read_model(files, extension)
        if not model.proto.network:
            raise ModelError(f"{self._name}: it holds no network.")
        self._networks = {network.name: network for network in model.proto.network}
        self._trained = holds_weights(files, extension)
        self._rng = RandomState(1223)  # nnabla's choice here, whatever the program has seeded
        self._params = OrderedDict() if scope is None else scope
        with parameter_scope("", self._params):
            install(model.parameters, self._name)

    def get_network_names(self) -> list[str]:
        return list(self._networks)

    def get_network(
        self, name: str, batch_size: int | None = None, callback: NnpNetworkPass | None = None
    ) -> NnpNetwork:
        """Build a new graph of the network `name`, with the edits of `callback` if given.

        Its parameters also enter the current scope, where a solver or `save` will look for them.
        """
        proto = self._proto(name)
        with parameter_scope("", self._params):
            check_parameters(proto, self._name, self._trained)
            try:
                network = NnpNetwork(proto, batch_size, callback, self._rng)
            except (GraphError, ModelError) as error:
                raise type(error)(f"{self._name}: {error}") from None
        for key, parameter in network.parameters.items():
            set_parameter(key, parameter)
        return network

    def _proto(self, name: str) -> Message:
        if name not in self._networks:
            raise UnknownNameError(
                f"{self._name}: it has no network {name!r}, only {listing(list(self._networks))}."
            )
        return self._networks[name]


def holds_weights(files: Iterable[streams.File], extension: str) -> bool:
    """Whether `files` are a trained model, rather than a bare network that is to be trained."""
    return any(streams.format_of(file, extension, FORMATS) == ".nnp" for file in files)


def check_parameters(
    proto: Message, origin: str, trained: bool, provided: Container[str] = ()
) -> None:
    """Report the parameters that are neither in the current scope nor `provided`."""
    if not (missing := [name for name in missing_parameters(proto) if name not in provided]):
        return
    fault = f"{origin}: the network {proto.name!r} has no values for {listing(missing)}."
    if trained:
        raise ModelError(fault)
    logger.warning("%s They start from their initializers, untrained.", fault)
