"""A project: its messages, its own parameters, and the context that it runs in."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from nevel.array import Context
from nevel.base import random
from nevel.formats.errors import listing
from nevel.formats.loops import unroll, unroll_all
from nevel.formats.messages import Message
from nevel.formats.model import Model, read_model
from nevel.graph import modes
from nevel.parameters import parameter_scope
from nevel.parameters.files import install
from nevel.project.context import choose_context
from nevel.project.errors import ProjectError, within

SEED = 313


@dataclasses.dataclass
class Project:
    path: Path
    model: Model
    context: Context
    seed: int | None = None
    """For initial weights, shuffling and random functions. None gives nnabla's numbers."""

    @classmethod
    def load(cls, config: Path, weights: Path | None = None, context: str | None = None) -> Self:
        """Read `config`. Parameters and solver states in `weights` take the place of its own."""
        model = read_model(config)
        if not model.proto.network:
            raise ProjectError(f"{config} holds no network.")
        if weights is not None:
            given = read_model(weights)
            networks = map(unroll, model.proto.network)
            declared = {v.name for network in networks for v in network.variable}
            if not given.parameters.keys() & declared:
                raise ProjectError(f"{weights} holds none of the parameters of {config}.")
            model.parameters |= given.parameters
            model.states |= given.states
        return cls(
            config, model, choose_context(model.proto.global_config.default_context, context)
        )

    @functools.cached_property
    def proto(self) -> Message:
        """The messages to run: those of `model`, with their loops unrolled."""
        return unroll_all(self.model.proto)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Start from the stored parameters, in a scope of their own, and from a fixed seed."""
        random.seed(SEED if self.seed is None else self.seed)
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


def named(messages: Iterable[Message], name: str, kind: str) -> Message:
    """The message called `name`. As in nnabla, the last of that name counts."""
    by_name = {message.name: message for message in messages}
    if name not in by_name:
        raise ProjectError(f"there is no {kind} {name!r}, only {listing(list(by_name))}.")
    return by_name[name]
