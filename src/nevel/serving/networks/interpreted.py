"""A network that no program can follow, run one function at a time on a graph of its own."""

from collections.abc import Callable, Mapping

import numpy as np

from nevel.base.threads import own_count
from nevel.engine.array import Context
from nevel.graph import Function, Variable, modes
from nevel.graph.nodes import as_tuple
from nevel.models.nnp.network import FLAT_OPS
from nevel.ops.control import sink
from nevel.serving import randomness
from nevel.serving.networks.recipe import Recipe

Arrays = Mapping[str, np.ndarray]


class Interpreted:
    def __init__(self, recipe: Recipe, weights: Arrays, threads: int | None) -> None:
        self._recipe, self._weights, self._threads = recipe, weights, threads
        self._learning = {
            n for step in recipe.steps if step.op.backward_effects for n in step.inputs
        }
        self._is_prepared = any(step.op.preparations for step in recipe.steps)

    def start(self, given: Arrays, batch: int) -> Callable[[Arrays], list[np.ndarray]]:
        """A function from what is generated to one pass's outputs. Effects last as long as it."""
        leaves = {name: self._leaf(name, array) for name, array in given.items()}
        leaves |= {name: self._weight(name, array) for name, array in self._weights.items()}
        seeded: set[str] = set()

        def one_pass(generated: Arrays) -> list[np.ndarray]:
            variables = leaves | {name: self._leaf(name, a) for name, a in generated.items()}
            with modes.override("no_grad", not self._recipe.losses), own_count(self._threads):
                self._build(variables, batch, seeded)
            outputs = (variables[name] for name in self._recipe.outputs.values())
            return [output.data.get_data("r").astype(np.float32) for output in outputs]

        return one_pass

    def _build(self, variables: dict[str, Variable], batch: int, seeded: set[str]) -> None:
        """Each function runs as it is built, so that those after it have shapes to build on."""
        for step in self._recipe.steps:
            arguments = step.arguments(batch)
            if arguments.get("seed") == -1 or step.outputs[0] in seeded:
                arguments["seed"] = randomness.stream().randint(2**31)
            elif "seed" in arguments:  # which would give every pass the same numbers
                seeded.add(step.outputs[0])
            inputs = [variables[name] for name in step.inputs]
            with step.blamed():
                made = Function(step.op, Context(), arguments)(*inputs, n_outputs=len(step.outputs))
            for name, output in zip(step.outputs, as_tuple(made), strict=True):
                variables[name] = output.apply(need_grad=False) if step.op in FLAT_OPS else output
        if losses := [variables[name] for name in self._recipe.losses]:
            Function(sink, Context(), {})(*losses).backward()

    def _leaf(self, name: str, array: np.ndarray) -> Variable:
        return Variable.from_numpy_array(array, need_grad=name in self._learning)

    def _weight(self, name: str, array: np.ndarray) -> Variable:
        """An effect gives its variable new memory. Only a preparation writes to the old."""
        if self._is_prepared:
            return self._leaf(name, array)
        variable = Variable(array.shape, need_grad=name in self._learning)
        variable.data.storage.adopt(array, "cpu")
        return variable
