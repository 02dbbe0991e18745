"""What a model holds, as plain data and as the lines that `dump` prints.

Scripts read nnabla's lines for optimizers, monitors and executors, so those keep their columns.
"""

import math
from collections.abc import Iterator
from typing import Any

from nevel.base.errors import listing
from nevel.formats import loops
from nevel.formats.errors import ModelError
from nevel.formats.messages import Message
from nevel.formats.model import Model

Facts = dict[str, Any]

_ROLES = {
    "optimizer": ("data", "generator", "loss"),
    "monitor": ("data", "generator", "monitor"),
    "executor": ("data", "generator", "loss", "output"),
}


def facts_of(model: Model) -> Facts:
    """Networks, their users and the stored parameters, in lists and dictionaries alone."""
    networks = {network.name: _network(network) for network in model.proto.network}
    users = {
        f"{kind}s": [_user(kind, each, networks) for each in getattr(model.proto, kind)]
        for kind in _ROLES
    }
    parameters = {
        name: {"shape": list(array.shape), "dtype": str(array.dtype), "need_grad": need_grad}
        for name, (array, need_grad) in model.parameters.items()
    }
    return {"networks": networks, **users, "parameters": parameters}


def _network(network: Message) -> Facts:
    declared = loops.unroll(network).variable
    return {
        "batch_size": network.batch_size,
        "parameter_count": sum(math.prod(v.shape.dim) for v in declared if v.type == "Parameter"),
        "variables": {each.name: list(each.shape.dim) for each in network.variable},
        "functions": [
            {"name": f.name, "type": f.type, "inputs": list(f.input), "outputs": list(f.output)}
            for f in network.function
        ],
    }


def _user(kind: str, user: Message, networks: Facts) -> Facts:
    place = f"the {kind} {user.name!r}"
    if networks and user.network_name not in networks:
        raise ModelError(f"{place} needs the network {user.network_name!r}, which is not there.")
    facts = {"name": user.name, "network": user.network_name}
    for role in _ROLES[kind]:
        names = [entry.variable_name for entry in getattr(user, f"{role}_variable")]
        shapes = networks[user.network_name]["variables"] if networks else {}
        if unknown := [name for name in names if name not in shapes]:
            raise ModelError(f"{place} names {listing(unknown)}, which its network lacks.")
        facts[role] = {name: shapes[name] for name in names}
    return facts


def lines(facts: Facts, functions: bool, variables: bool, limit: int | None) -> Iterator[str]:
    """Each user, then each network and the parameters. A network's parts go with its users."""
    networks, used = facts["networks"], set()
    for kind, roles in _ROLES.items():
        for index, user in enumerate(facts[f"{kind}s"]):
            lead = f"  {kind.title():9}[{index}]:"
            yield f"{lead} {user['name']}"
            for role in roles:
                way = "(In) " if role in ("data", "generator") else "(Out)"
                for number, (name, shape) in enumerate(user[role].items()):
                    yield (
                        f"{lead}  {way}{role.title():9} variable[{number}]: "
                        f"Name:{name:30} Shape:{shape}"
                    )
            if user["network"] in networks:
                used.add(user["network"])
                yield from _parts(lead, networks[user["network"]], functions, variables, limit)
    for index, (name, network) in enumerate(networks.items()):
        lead, count = f"  {'Network':9}[{index}]:", len(network["functions"])
        yield f"{lead} {name} ({count:,} functions, {network['parameter_count']:,} parameters)"
        if name not in used:
            yield from _parts(lead, network, functions, variables, limit)
    yield from _parameters(facts["parameters"], variables or not networks, limit)


def variable_lines(facts: Facts, name: str) -> list[str]:
    """A line for each shape that the variable `name` has in some network, or in the file."""
    shapes = [each["variables"].get(name) for each in facts["networks"].values()]
    shapes.append(facts["parameters"].get(name, {}).get("shape"))
    found = [f"Variable Name: {name:20} Shape: {shape}" for shape in shapes if shape is not None]
    if not found:
        raise ModelError(f"it has no variable {name!r}.")
    return list(dict.fromkeys(found))


def _parts(
    lead: str, network: Facts, functions: bool, variables: bool, limit: int | None
) -> Iterator[str]:
    shapes = network["variables"]
    if variables and not functions:
        for index, name in enumerate(list(shapes)[:limit]):
            yield f"{lead}   Variable[{index:^5}]: Name: {name:20} Shape: {shapes[name]}"
    for index, function in enumerate(network["functions"][:limit] if functions else ()):
        head = f"{lead}   Function[{index:^5}]:"
        yield f"{head} Type: {function['type']:20} Name: {function['name']}"
        for side in ("Input", "Output") if variables else ():
            for number, name in enumerate(function[f"{side.lower()}s"]):
                yield f"{head} {side:>7}{number}: Name: {name:20} Shape: {shapes[name]}"


def _parameters(parameters: Facts, each_one: bool, limit: int | None) -> Iterator[str]:
    sizes = {name: math.prod(each["shape"]) for name, each in parameters.items()}
    for index, name in enumerate(list(parameters)[:limit] if each_one else ()):
        shape = parameters[name]["shape"]
        yield f"  Parameter[{index}]: Name: {name:30} Shape: {shape} Count: {sizes[name]:,}"
    trainable = sum(size for name, size in sizes.items() if parameters[name]["need_grad"])
    yield (
        f"  Stored parameters: {sum(sizes.values()):,} in {len(sizes):,} arrays, "
        f"{trainable:,} of them trainable"
    )
