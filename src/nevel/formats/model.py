"""Model files of every format, read into one `Model` and written from one."""

import dataclasses
import os
import urllib.parse
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from nevel.base.logger import logger
from nevel.formats import archive, limits, loops, messages, schema, solver_state, streams, wiring
from nevel.formats.atomic import atomic_write
from nevel.formats.errors import ModelError, TextError, UndeclaredError, UnknownFormatError
from nevel.formats.messages import Message
from nevel.formats.parameters import (
    SavedParameter,
    parameters_from_hdf5,
    parameters_from_proto,
    parameters_to_hdf5,
    parameters_to_proto,
)
from nevel.formats.solver_state import SavedState
from nevel.formats.streams import TEXT_FORMATS

BINARY_FORMATS = (".h5", ".protobuf")
FORMATS = (".nnp", *BINARY_FORMATS, *TEXT_FORMATS)

_SIZE_LIMITS = dict.fromkeys(TEXT_FORMATS, limits.TEXT_BYTES) | {".protobuf": limits.PROTOBUF_BYTES}
_NAMED_PARTS = ("network", "dataset", "optimizer", "monitor", "executor")
_ATTACHMENT = ".nevel"
_MEMBER_SUFFIXES = (*BINARY_FORMATS, *TEXT_FORMATS, ".optimizer", _ATTACHMENT)
_HDF5_STATES = "_optimizer.h5.optimizer"
_PROTOBUF_STATES = "optimizer.protobuf.optimizer"


@dataclasses.dataclass
class Model:
    """What model files hold. Arrays are kept beside `proto`, whichever form they came in."""

    proto: Message = dataclasses.field(default_factory=lambda: schema.NNablaProtoBuf())
    """An `NNablaProtoBuf` message: networks, datasets, optimizers, monitors and executors."""
    parameters: dict[str, SavedParameter] = dataclasses.field(default_factory=dict)
    states: dict[str, dict[str, SavedState]] = dataclasses.field(default_factory=dict)
    """Solver states, by the name of the optimizer and then of the parameter."""
    attachments: dict[str, bytes] = dataclasses.field(default_factory=dict)
    """Archive members that nnabla passes over, by their names without the suffix `.nevel`."""


class Importer(NamedTuple):
    """How to read a format that a higher layer knows."""

    decode: Callable[[bytes, str], Message]
    """From a file's contents and name to an `NNablaProtoBuf` message."""
    size_limit: int


def read_model(
    files: streams.File | Iterable[streams.File],
    extension: str | None = None,
    importers: Mapping[str, Importer] | None = None,
    strict: bool = True,
) -> Model:
    """Read one file, or a list of them merged in order, and check each network.

    A named file is in the format of its suffix, and a file object in that of `extension`.
    Unless it is `strict`, an undeclared variable gives a warning, so that the file can be mended.
    """
    model, origins, importers = Model(), [], importers or {}
    size_limits = _SIZE_LIMITS | {kind: each.size_limit for kind, each in importers.items()}
    for file in streams.as_list(files):
        kind = streams.format_of(file, extension, (*FORMATS, *importers))
        name = streams.name_of(file)
        data = streams.read_bytes(file, size_limits.get(kind, limits.FILE_BYTES))
        if kind in TEXT_FORMATS and not data.strip():
            raise TextError(f"{name}: the file is empty.")
        known, allowance = len(model.proto.network), limits.Allowance(len(data))
        if kind in importers:
            model.proto.MergeFrom(importers[kind].decode(data, name))
        elif kind == ".nnp":
            members = dict(archive.decode(data, name, _MEMBER_SUFFIXES, allowance))
            del data  # or the weights would be in memory three times
            _merge_archive(model, members, name, allowance)
        else:
            _merge(model, kind, data, name, allowance)
        loops.check_size(model.proto.network, name)
        origins += [name] * (len(model.proto.network) - known)
    for name, network in zip(origins, model.proto.network, strict=True):
        try:
            wiring.check_network(network, model.parameters, f"{name}: the network {network.name!r}")
        except UndeclaredError as error:
            if strict:
                raise
            logger.warning("%s It will not load until that is mended.", error)
    return model


def write_model(
    file: streams.File,
    model: Model,
    extension: str | None = None,
    parameter_format: str = ".h5",
    state_format: str = ".h5",
) -> None:
    """Write `model` to one file, atomically. The last two arguments choose an archive's members."""
    kind, name = streams.format_of(file, extension, FORMATS), streams.name_of(file)
    if kind != ".nnp":
        streams.write_bytes(file, encode_model(model, kind, name))
        return
    members = _members(model, name, parameter_format, state_format)
    if isinstance(file, str | os.PathLike):
        with atomic_write(file) as opened:  # directly, which spares a copy of the weights
            archive.write(opened, members)
    else:
        streams.write_bytes(file, archive.encode(members))


def as_proto(model: Model) -> Message:
    """One `NNablaProtoBuf` message that holds the arrays too."""
    proto = schema.NNablaProtoBuf()
    proto.CopyFrom(model.proto)
    parameters_to_proto(proto, model.parameters)
    for optimizer in proto.optimizer:
        if optimizer.name in model.states:
            solver_state.states_to_proto(optimizer, model.states[optimizer.name])
    return proto


def _merge(model: Model, kind: str, data: bytes, name: str, allowance: limits.Allowance) -> None:
    if kind == ".h5":
        model.parameters |= parameters_from_hdf5(data, name, allowance)
    else:
        decode = messages.decode_text if kind in TEXT_FORMATS else messages.decode_binary
        proto = decode(data, name, schema.NNablaProtoBuf())
        del data  # an archive's member goes before the arrays come
        model.parameters |= parameters_from_proto(proto, name)
        proto.ClearField("parameter")
        _take_states(model, proto, name)
        model.proto.MergeFrom(proto)


def _merge_archive(
    model: Model, members: dict[str, bytes], name: str, allowance: limits.Allowance
) -> None:
    if not members:
        raise ModelError(f"{name}: the archive holds neither a network nor parameters.")
    own = Model(parameters=model.parameters, states=model.states)
    for member in list(members):
        if (kind := streams.suffix_of(member)) in FORMATS:
            counts = {field: len(getattr(own.proto, field)) for field in _NAMED_PARTS}
            _merge(own, kind, members.pop(member), f"{name} ({member})", allowance)
            _drop_replaced(own.proto, counts)
    model.proto.MergeFrom(own.proto)
    # A state member is known by its name, which comes from an optimizer in another member.
    owners = {state_member(optimizer): optimizer.name for optimizer in model.proto.optimizer}
    for member, content in members.items():
        place = f"{name} ({member})"
        if member.endswith(_PROTOBUF_STATES):
            proto = messages.decode_binary(content, place, schema.NNablaProtoBuf())
            _take_states(model, proto, place)
        elif member.endswith(_HDF5_STATES):
            stem = member.removesuffix(_HDF5_STATES).rpartition("_")[0]
            states = solver_state.states_from_hdf5(content, place, allowance)
            model.states[owners.get(member, stem)] = states
        elif member.endswith(_ATTACHMENT):
            model.attachments[member.removesuffix(_ATTACHMENT)] = content


def _drop_replaced(proto: Message, counts: Mapping[str, int]) -> None:
    """Of the first `counts` parts, drop those whose names the newest member has used again.

    Programs edit an archive by appending a changed copy of its network file.
    """
    for field, count in counts.items():
        parts = getattr(proto, field)
        names = {part.name for part in parts[count:]}
        for index in reversed(range(count)):
            if parts[index].name in names:
                del parts[index]


def _take_states(model: Model, proto: Message, name: str) -> None:
    for optimizer in proto.optimizer:
        if optimizer.solver.states:
            model.states[optimizer.name] = solver_state.states_from_proto(optimizer, name)
            optimizer.solver.ClearField("states")


def encode_model(model: Model, kind: str, name: str) -> bytes:
    """The contents of a plain file, which is any but an archive. `name` is for errors."""
    if kind == ".h5":
        if model.proto.ListFields() or model.states:
            raise ModelError(f"{name}: an .h5 file holds parameters only; use .nnp for a model.")
        return parameters_to_hdf5(model.parameters, name)
    if kind == ".protobuf":
        size = sum(4 * array.size for array, _ in model.parameters.values())
        limits.check_size(name, size, limits.PROTOBUF_BYTES)
        return messages.encode_binary(as_proto(model))
    data = messages.encode_text(as_proto(model))
    limits.check_size(name, len(data), limits.TEXT_BYTES)  # or it could not be read again
    return data


def _members(model: Model, name: str, parameter_format: str, state_format: str) -> dict[str, bytes]:
    for argument, kind in ("parameter", parameter_format), ("solver state", state_format):
        if kind not in BINARY_FORMATS:
            raise UnknownFormatError(
                f"{name}: the {argument} format is {kind!r}; it must be .h5 or .protobuf."
            )
    parameters = Model(parameters=model.parameters)
    members = {
        "network.nntxt": encode_model(Model(model.proto), ".nntxt", name),
        f"parameter{parameter_format}": encode_model(parameters, parameter_format, name),
    }
    optimizers = [item for item in model.proto.optimizer if item.name in model.states]
    if state_format == ".h5":
        for optimizer in optimizers:
            states = model.states[optimizer.name]
            members[state_member(optimizer)] = solver_state.states_to_hdf5(states, name)
    elif optimizers:
        bare = [{"name": item.name, "solver": {"type": item.solver.type}} for item in optimizers]
        holder = Model(schema.NNablaProtoBuf(optimizer=bare), states=model.states)
        members[_PROTOBUF_STATES] = encode_model(holder, ".protobuf", name)
    return members | {key + _ATTACHMENT: data for key, data in model.attachments.items()}


def state_member(optimizer: Message) -> str:
    """The archive member for an optimizer's HDF5 state. No name can make a path of it."""
    stem = f"{optimizer.name}_{optimizer.solver.type}"
    for separator in "/\\:\0":
        stem = stem.replace(separator, urllib.parse.quote(separator, safe=""))
    return stem + _HDF5_STATES
