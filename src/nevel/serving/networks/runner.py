"""One executor of a model, as a function of the arrays that it is fed."""

import contextlib
from collections.abc import Mapping

import numpy as np
from numpy.random import RandomState

from nevel.base.errors import GraphError, listing
from nevel.base.shapes import squeezed
from nevel.engine.compiled import Runtime
from nevel.engine.formula import FLOAT
from nevel.formats import limits
from nevel.formats.errors import ModelError
from nevel.formats.messages import Message
from nevel.formats.parameters import SavedParameter
from nevel.models.nnp.initial import initial_values
from nevel.serving import randomness
from nevel.serving.errors import InputError
from nevel.serving.model import Port
from nevel.serving.networks.interpreted import Interpreted
from nevel.serving.networks.passes import ONCE, Passes
from nevel.serving.networks.recipe import Recipe
from nevel.serving.networks.traced import Traced, changed_names, is_traceable

BATCH = "batch"


class NetworkRunner:
    """Every call starts from the stored weights, and from the initial values of buffers."""

    def __init__(
        self,
        network: Message,
        executor: Message,
        parameters: Mapping[str, SavedParameter],
        runtime: Runtime | None = None,
    ) -> None:
        """The network's loops must be unrolled."""
        self._recipe = recipe = Recipe(network, executor)
        self._passes = Passes.of(executor)
        if missing := [name for name in recipe.parameters if name not in parameters]:
            raise ModelError(f"there are no weights for {listing(missing)}.")
        weights = {name: np.asarray(parameters[name].array, FLOAT) for name in recipe.parameters}

        self.inputs, self.outputs = _ports(recipe)
        shapes = {name: port.shape or () for name, port in self.inputs.items()}
        self._batch_axis = next(
            ((n, s.index(BATCH)) for n, s in shapes.items() if BATCH in s), None
        )
        self._network: Traced | Interpreted
        if is_traceable(recipe, self._passes.number, weights):
            self._changed = changed_names(recipe, weights)
            self._network = Traced(recipe, weights, runtime or Runtime(), bool(self._batch_axis))
        else:
            self._network = Interpreted(recipe, weights, runtime.threads if runtime else None)
        self._shares_inputs = len(recipe.fed) > len(self.inputs)
        self._order = [recipe.fed[name] for name in recipe.leaves if name in recipe.fed]
        is_bare = self._passes in ONCE and not (
            recipe.generators or recipe.buffers or self._shares_inputs
        )
        self._direct = self._network if is_bare and self.is_steady else None
        """Most networks need nothing but their inputs, and a call should cost little more."""

    @property
    def takes_any_batch(self) -> bool:
        """An open batch may yet have to be a multiple of something."""
        try:
            return self._batch_axis is not None and bool(self._recipe.shapes(1))
        except GraphError:
            return False

    @property
    def is_steady(self) -> bool:
        """Whether nothing in it is random or has a state: a graph gives the same results."""
        recipe = self._recipe
        return (
            isinstance(self._network, Traced)
            and all(e.type == "Constant" for e in (recipe.generators | recipe.buffers).values())
            and not (self._changed or any(step.op.drawer for step in recipe.steps))
        )

    def run(self, arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        recipe, where = self._recipe, self._batch_axis
        batch = arrays[where[0]].shape[where[1]] if where else recipe.batch_size
        if not batch:
            return [_without_rows(name, port) for name, port in self.outputs.items()]
        if isinstance(self._direct, Traced):
            return self._direct.run([arrays[name] for name in self._order], batch)
        given = {name: arrays[data_name] for name, data_name in recipe.fed.items()}
        for name in given if self._shares_inputs else ():
            given[name] = given[name].reshape(recipe.shape(name, batch))
        if recipe.buffers:
            given |= self._drawn(recipe.buffers, batch, RandomState(0))
        one_pass = self._network.start(given, batch)
        rng = randomness.stream()
        return self._passes.run(lambda: one_pass(self._drawn(recipe.generators, batch, rng)))

    def _drawn(
        self, initializers: Mapping[str, Message], batch: int, rng: RandomState
    ) -> dict[str, np.ndarray]:
        return {
            name: initial_values(each, self._recipe.shape(name, batch), rng)
            for name, each in initializers.items()
        }


def _ports(recipe: Recipe) -> tuple[dict[str, Port], dict[str, Port]]:
    """A size is open if it changes when the batch is doubled. Not every network allows that."""
    batch = recipe.batch_size
    shapes = doubled = recipe.shapes(batch)
    for name, shape in shapes.items():
        limits.check_shape(f"the variable {name!r}", shape)
    if any(recipe.shape(name, 2 * batch) != shapes[name] for name in recipe.fed):
        with contextlib.suppress(GraphError):
            doubled = recipe.shapes(2 * batch)

    def port(variable: str, name: str) -> Port:
        if variable not in shapes:  # the data decides
            rank = len(recipe.shape(variable, batch))
            return Port(tuple(f"{name}:{axis}" for axis in range(rank)), FLOAT)
        sizes: list[int | str] = list(shapes[variable])
        for axis, pair in enumerate(zip(shapes[variable], doubled[variable], strict=True)):
            if pair[0] != pair[1]:
                sizes[axis] = BATCH if pair == (batch, 2 * batch) else f"{name}:{axis}"
        return Port(tuple(sizes), FLOAT)

    inputs: dict[str, Port] = {}
    for variable, name in recipe.fed.items():
        first, own = inputs.setdefault(name, port(variable, name)), port(variable, name)
        if squeezed(first.shape or ()) != squeezed(own.shape or ()):
            raise ModelError(f"{name!r} feeds variables of {first} and of {own}.")
    return inputs, {name: port(variable, name) for name, variable in recipe.outputs.items()}


def _without_rows(name: str, port: Port) -> np.ndarray:
    if port.shape is None or BATCH not in port.shape:
        raise InputError(f"The batch is empty, and the output {name!r} needs at least one row.")
    return np.zeros([0 if isinstance(size, str) else size for size in port.shape], port.dtype)
