"""Serves the networks of a `formats.model.Model`, whichever file they came from.

`choice` picks an executor, and a `recipe` lists what it needs. The `runner` has that `traced` into
one program or, where no program could follow it, `interpreted`.
"""

from nevel.base.errors import GraphError
from nevel.engine.compiled import Runtime
from nevel.formats.errors import ModelError
from nevel.formats.loops import unroll_all
from nevel.formats.model import read_model
from nevel.serving.errors import LoadError
from nevel.serving.networks.choice import chosen_executor, network_of
from nevel.serving.networks.runner import NetworkRunner


def open_network(path: str, executor: str | None, runtime: Runtime) -> NetworkRunner:
    model = read_model(path)
    place, proto = path, unroll_all(model.proto)
    try:
        chosen = chosen_executor(proto, executor)
        place = f"{path}: the executor {chosen.name!r}"
        return NetworkRunner(network_of(proto, chosen), chosen, model.parameters, runtime)
    except (GraphError, ModelError) as error:
        raise LoadError(f"{place}: {error}") from None
