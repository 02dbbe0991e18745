"""Saving graphs, with their parameters and all that goes with them, as a model file."""

from collections.abc import Mapping
from typing import Any

from nevel.formats import streams
from nevel.formats.messages import Message
from nevel.formats.model import Model, as_proto, write_model
from nevel.formats.streams import TEXT_FORMATS
from nevel.graph import Variable
from nevel.models.nnp.contents import contents_to_model
from nevel.nn.parameters import get_parameters
from nevel.nn.parameters.files import snapshot

MODEL_FORMATS = (".nnp", ".protobuf", *TEXT_FORMATS)


def save(
    filename: streams.File,
    contents: Mapping[str, Any],
    include_params: bool = False,
    variable_batch_size: bool = True,
    extension: str = ".nnp",
    parameters: Mapping[str, Variable] | None = None,
    parameter_format: str = ".h5",
    include_solver_state: bool = False,
    solver_state_format: str = ".h5",
) -> None:
    """Write an .nnp, .protobuf, .nntxt or .prototxt file. An older one is replaced atomically.

        save("net.nnp", {
            "networks": [{"name": "net", "batch_size": 8, "names": {"x": x}, "outputs": {"y": y}}],
            "executors": [{"name": "run", "network": "net", "data": ["x"], "output": ["y"]}],
        })

    Args:
        filename: A name, whose suffix gives the format, or a file object.
        contents: Any of `networks`, `executors`, `datasets`, `optimizers` and `monitors`, each a
            list of dictionaries, and the dictionaries `global_config` and `training_config`.
        include_params: Whether a file other than .nnp, which always does, holds the parameters.
            Constants, which are leaves with values that `names` does not list, are always held.
        variable_batch_size: Whether the networks can be loaded with another batch size.
        extension: The format of a file object.
        parameters: The parameters to save, by default all of the current scope.
        parameter_format: The form of the parameters inside an .nnp: ".h5" or ".protobuf".
        include_solver_state: Whether to save the state of each optimizer's solver.
        solver_state_format: The form of that state inside an .nnp: ".h5" or ".protobuf".
    """
    kind = streams.format_of(filename, extension, MODEL_FORMATS)
    include_params = include_params or kind == ".nnp"
    model = _model(contents, parameters, include_params, variable_batch_size, include_solver_state)
    write_model(filename, model, kind, parameter_format, solver_state_format)


def create_proto(
    contents: Mapping[str, Any],
    include_params: bool = False,
    variable_batch_size: bool = True,
    save_solver_in_proto: bool = False,
) -> Message:
    """The `NNablaProtoBuf` message that `save` would write to a .protobuf file."""
    model = _model(contents, None, include_params, variable_batch_size, save_solver_in_proto)
    return as_proto(model)


def _model(
    contents: Mapping[str, Any],
    parameters: Mapping[str, Variable] | None,
    include_params: bool,
    variable_batch_size: bool,
    include_states: bool,
) -> Model:
    known = {**get_parameters(grad_only=False), **(parameters or {})}
    model = contents_to_model(contents, known, variable_batch_size)
    if include_params:
        model.parameters = snapshot(parameters) | model.parameters
    for entry in contents.get("optimizers", ()) if include_states else ():
        model.states[entry["name"]] = entry["solver"].saved_states()
    return model
