"""A project: its messages, its own parameters, and the context that it runs in."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from nevel.array import Context, Shape
from nevel.base import random
from nevel.base.errors import listing
from nevel.base.logger import logger
from nevel.console import Datasets, read_project
from nevel.formats import wiring
from nevel.formats.loops import unroll_all
from nevel.formats.messages import Message
from nevel.formats.model import Model, read_model
from nevel.graph import Variable, modes
from nevel.parameters import parameter_scope
from nevel.parameters.files import install
from nevel.project.context import choose_context
from nevel.project.errors import ProjectError, within
from nevel.project.team import Team

SEED = 313
_SEEDS_APART = 2**20 + 7  # so that no rank draws what another does in a run with the next seed


@dataclasses.dataclass
class Project:
    path: Path
    model: Model
    context: Context
    seed: int | None = None
    """For initial weights, shuffling and random functions. None gives nnabla's numbers."""
    team: Team = dataclasses.field(default_factory=Team)
    buffers: dict[tuple[str, Shape], Variable] = dataclasses.field(default_factory=dict, init=False)
    """While it runs, the buffers with an initializer, by name and shape."""

    @classmethod
    def load(
        cls,
        config: Path,
        weights: Path | None = None,
        context: str | None = None,
        datasets: Datasets | None = None,
    ) -> Self:
        """Read `config`. Parameters and solver states in `weights` take the place of its own.

        `datasets` is for a console project whose data will be read: see `read_project`.
        """
        model = read_project(config, datasets=datasets, count_rows=datasets is not None)
        if not model.proto.network:
            raise ProjectError(f"{config} holds no network.")
        declared = model.proto.global_config.default_context
        project = cls(config, model, choose_context(declared, context))
        return project if weights is None else project.with_weights(read_model(weights), weights)

    def with_weights(self, given: Model, origin: Path) -> Self:
        """A copy in which the parameters and solver states of `given` take the place of its own."""
        declared = {variable.name for net in self.proto.network for variable in net.variable}
        if declared.isdisjoint(given.parameters):
            raise ProjectError(f"{origin} holds none of the parameters of {self.path}.")
        for network in self.proto.network:
            place = f"{origin} does not fit {self.path}, whose network {network.name!r}"
            wiring.check_shapes(network, given.parameters, place)
        own = self.model
        model = Model(own.proto, own.parameters | given.parameters, own.states | given.states)
        return dataclasses.replace(self, model=model)

    @functools.cached_property
    def proto(self) -> Message:
        """The messages to run: those of `model`, with their loops unrolled."""
        return unroll_all(self.model.proto)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Start from the stored parameters, in a scope of their own, and from a fixed seed."""
        seed = SEED if self.seed is None else self.seed
        self.buffers.clear()
        random.seed((seed + self.team.rank * _SEEDS_APART) % 2**32)
        with within(str(self.path)), parameter_scope("", {}), modes.context_scope(self.context):
            install(self.model.parameters, str(self.path))
            yield

    def network(self, name: str) -> Message:
        return named(self.proto.network, name, "network")

    def locate(self, uri: str) -> str:
        """A relative path starts from the working folder or, failing that, from the project's."""
        path = uri.replace("\\", "/")
        beside = self.path.parent / path
        return str(beside) if uri and not os.path.exists(path) and os.path.exists(beside) else uri


def distinct(messages: Iterable[Message], kind: str) -> list[Message]:
    """One message for each name. As in nnabla, the last of that name counts."""
    by_name: dict[str, Message] = {}
    for message in messages:
        if message.name in by_name:
            logger.warning("Of the %ss called %r, only the last one runs.", kind, message.name)
        by_name[message.name] = message
    return list(by_name.values())


def named(messages: Iterable[Message], name: str, kind: str) -> Message:
    """The message called `name`. As in nnabla, the last of that name counts."""
    by_name = {message.name: message for message in messages}
    if name not in by_name:
        raise ProjectError(f"there is no {kind} {name!r}, only {listing(list(by_name))}.")
    return by_name[name]
