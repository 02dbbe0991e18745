"""`Variable` and `Function`, which link to each other to make a graph."""

from __future__ import annotations

import itertools
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from nevel.base.errors import GraphError
from nevel.engine.array import Context, NdArray, Place, as_shape
from nevel.engine.array.storage import tick
from nevel.graph import edits, execute, modes
from nevel.graph.application import Application
from nevel.graph.holder import Buffers, Holder
from nevel.graph.hooks import Hook
from nevel.ops.declare import Op

Span = tuple[int, int]
"""A start and an end on the clock of storages. A plan gives all of its functions the same."""

NEVER: Span = -1, -1


class Variable(Holder):
    """An input, parameter or result of a graph, with its data `d` and its gradient `g`."""

    __slots__ = ("__weakref__", "_consumers", "_parent", "info", "name", "schedules")

    _consumers: list[weakref.ref[Function]]
    _parent: Function | None
    info: Any
    name: str
    schedules: dict[tuple[Any, ...], Any] | None
    """What `schedule` has learnt about the passes that end here."""

    EXCEPTIONS_AT_DEALLOC: tuple[BaseException, ...] = ()
    """Always empty: freeing a variable runs no code that could fail."""

    def __new__(
        cls, shape: Iterable[SupportsIndex] = (), need_grad: bool | None = None, info: Any = None
    ) -> Self:
        """As in nnabla, a subclass gets a finished variable from here, before any `__init__`."""
        variable = cls.over(Buffers(NdArray(as_shape(shape))))
        variable._need_grad = None if need_grad is None else bool(need_grad)
        variable.info = info
        return variable

    def __init__(
        self, shape: Iterable[SupportsIndex] = (), need_grad: bool | None = None, info: Any = None
    ) -> None:
        """Nothing is left to do, whatever a subclass passes on."""

    @classmethod
    def over(cls, buffers: Buffers, parent: Function | None = None) -> Self:
        """A variable around arrays that exist already."""
        variable = object.__new__(cls)
        variable.buffers, variable._parent = buffers, parent
        variable._need_grad = variable.info = variable.schedules = None
        variable.inherited = parent is not None and parent.need_grad
        variable._persistent, variable._recompute = False, modes.current.recompute
        variable._consumers, variable.name = [], ""
        return variable

    @staticmethod
    def from_numpy_array(
        data: ArrayLike, grad: ArrayLike | None = None, need_grad: bool | None = None
    ) -> Variable:
        """A variable that holds a copy of `data`."""
        variable = Variable(np.shape(data), need_grad)
        variable.d = np.asarray(data)
        if grad is not None:
            variable.g = np.asarray(grad)
        return variable

    @property
    def parent(self) -> Function | None:
        """The function that computes this variable."""
        return self._parent

    @property
    def rank(self) -> int:
        """The number of functions on the longest path from a leaf."""
        return 0 if self._parent is None else self._parent.rank + 1

    @property
    def function_references(self) -> list[Function]:
        """The functions that read this variable."""
        self.buffers.data.storage.settle()  # a function that is deferred cannot die
        return [node for reference in self._consumers if (node := reference()) is not None]

    def add_consumer(self, reference: weakref.ref[Function]) -> None:
        consumers = self._consumers
        if consumers:
            if consumers[-1] is reference:
                return
            if (count := len(consumers)) >= 16 and count & (count - 1) == 0:
                consumers[:] = [each for each in consumers if each() is not None]
        consumers.append(reference)

    def get_unlinked_variable(self, need_grad: bool | None = None) -> Variable:
        """A leaf that shares this variable's data and gradient."""
        if not self.buffers.shared:
            self.buffers.shared = True
            edits.note()
        unlinked = Variable.over(self.buffers)
        unlinked._need_grad = self.need_grad if need_grad is None else bool(need_grad)
        return unlinked

    unlinked = get_unlinked_variable

    @property
    def get_number_of_references(self) -> int:
        """How many variables share this one's data and gradient."""
        self.buffers.data.storage.settle()
        others = 1 + (self._parent is not None)  # the argument below, and the parent's
        return sys.getrefcount(self.buffers) - others

    def __reduce__(self) -> tuple[Any, ...]:
        """A leaf can be copied and pickled, without its consumers."""
        if self._parent is not None:
            raise TypeError(
                "Only a leaf can be copied or pickled. Use get_unlinked_variable first."
            )
        kept = {name: getattr(self, name) for name in ("need_grad", "persistent", "name", "info")}
        return Variable.over, (self.buffers,), (None, kept)

    if TYPE_CHECKING:  # installed by `graph.variable`, and with the operators

        def forward(
            self,
            clear_buffer: bool = False,
            clear_no_need_grad: bool = False,
            function_pre_hook: Hook | None = None,
            function_post_hook: Hook | None = None,
        ) -> None: ...
        def backward(
            self,
            grad: ArrayLike | NdArray | None = 1,
            clear_buffer: bool = False,
            communicator_callbacks: Any = None,
            function_pre_hook: Hook | None = None,
            function_post_hook: Hook | None = None,
        ) -> None: ...
        def visit(self, f: Callable[[Function], object]) -> None: ...
        def visit_check(self, f: Callable[[Function], object]) -> bool: ...
        def rewire_on(self, var: Variable) -> None: ...
        def clear_all_graph_links(self) -> None: ...
        def reshape(self, shape: Iterable[int], unlink: bool = False) -> Variable: ...
        def bool_fill_(self, mask: Variable, value: float) -> Variable: ...
        def masked_fill_(self, mask: Variable, value: float) -> Variable: ...

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Variable) and other.buffers is self.buffers

    def __hash__(self) -> int:
        return id(self.buffers) >> 4

    def __repr__(self) -> str:
        return f"<Variable({self.shape}, need_grad={self.need_grad}) at {id(self):#x}>"


class Function(Application):
    """Calling it on variables links it into their graph. It owns its inputs, not its outputs."""

    __slots__ = (
        "__weakref__",
        "_inputs",
        "_listed",
        "_outputs",
        "need_grad",
        "ran",
        "rank",
        "results",
    )

    def __init__(
        self, op: Op, ctx: Context | None, args: Mapping[str, Any], place: Place | None = None
    ) -> None:
        """`place` is that of the context, for a caller who has it at hand."""
        Application.__init__(self, op, ctx, args, place)
        self._inputs: Sequence[Variable] = ()
        self._listed: list[Variable] | None = None
        """All the inputs, if a mask leaves only some of them in `_inputs`."""
        self._outputs: list[weakref.ref[Variable]] = []
        self.results: list[Buffers] = []
        self.need_grad = False
        self.rank = 0
        """The highest rank among the inputs."""
        self.ran = NEVER
        """When its results were last computed."""

    def __call__(
        self,
        *args: Variable | NdArray | None,
        n_outputs: int = -1,
        auto_forward: bool = True,
        outputs: Sequence[NdArray | None] | None = None,
    ) -> Any:
        """Link the function to `args`, leaving out None, and return its output or outputs.

        The outputs have their values unless `auto_forward` is false. If one of `args` is an
        `NdArray`, it runs in any case, no graph is made, and the outputs are `NdArray`s too.
        """
        if self.results:
            self._settle()
        node = self.unlinked_copy(self.context) if self.results else self
        inputs, imperative = [], False
        for position, given in enumerate(args):
            if isinstance(given, Variable):
                inputs.append(given)
            elif isinstance(given, NdArray):
                inputs.append(Variable.over(Buffers(given)))
                imperative = True
            elif given is not None:
                if trace := getattr(given, "trace_call", None):  # a `ProtoVariable`
                    return trace(self, *args, n_outputs=n_outputs, auto_forward=False)
                raise AssertionError(
                    f"{self.op.snake_name}: input {position} is a {type(given).__name__}, not a "
                    "Variable or NdArray. Wrap it with nn.Variable.from_numpy_array."
                )
        node._bind(inputs, n_outputs)
        results = node._allocate(inputs, outputs)
        made: Sequence[Variable | NdArray]
        if imperative:
            node.run_forward(inputs, results)
            made = [each.data for each in results]
        elif auto_forward:
            linked = not modes.current.no_grad
            made = node.attach(inputs, results, linked)
            node.run_soon(linked, not outputs)
        else:
            made = node.attach(inputs, results, True)
            if node.op.sized_by_data:
                node.run_linked()
        return made[0] if len(made) == 1 else tuple(made)

    def unlinked_copy(self, ctx: Context) -> Function:
        """The same op and arguments in the context `ctx`, awaiting inputs."""
        return Function(self.op, ctx, self._given)

    def attach(self, inputs: list[Variable], results: list[Buffers], links: bool) -> list[Variable]:
        """Take its inputs, and make its outputs. Unless it `links`, neither knows of it."""
        self._inputs, self.results = inputs, results
        if links:
            reference, rank = weakref.ref(self), 0
            for variable in inputs:
                variable.add_consumer(reference)
                if variable.inherited if variable._need_grad is None else variable._need_grad:
                    self.need_grad = True
                if (parent := variable._parent) is not None and parent.rank >= rank:
                    rank = parent.rank + 1
            if self.call.is_view or self.op.keeps_inputs:
                for variable in inputs:
                    variable.buffers.may_outlive = True
            if rank:
                self.rank = rank
                edits.note()  # a result with a new consumer must outlive passes that would free it
        outputs = []
        for result in results:
            if self.call.is_view:
                result.may_outlive = True
            elif links:
                result.data.storage.source = reference
            outputs.append(output := Variable.over(result, self if links else None))
            self._outputs.append(weakref.ref(output))
        return outputs

    def detach(self) -> None:
        """Await inputs again, after a run that made no graph."""
        self._inputs, self.results, self._outputs, self.ran = (), [], [], NEVER

    def _settle(self) -> None:
        for result in self.results:
            result.data.storage.settle()

    def refresh(self) -> None:
        """Catch up with changes to the shapes, arrays and `need_grad` flags of the inputs."""
        inputs = self._inputs
        if any(v.shape != s for v, s in zip(inputs, self.call.input_shapes, strict=True)):
            self._bind(inputs, len(self.results))
        for result, shape in zip(self.results, self.call.output_shapes, strict=True):
            if result.data.shape != shape and not self.op.sized_by_data:
                result.reshape(shape)
        if self.call.is_view:
            result, storage = self.results[0], inputs[0].data.storage
            if result.data.storage is not storage and not result.given:
                result.data = inputs[0].data.alias(result.data.shape)
                edits.note()
        for variable in inputs:
            if variable.parent is not None and variable.inherited != variable.parent.need_grad:
                variable.inherited = variable.parent.need_grad
                edits.note()
        self.need_grad = any(variable.need_grad for variable in inputs)

    run_forward = execute.forward
    run_backward = execute.backward

    def run_soon(self, linked: bool, may_wait: bool) -> None:
        """Run at once or, if it `may_wait`, when it matters. `graph.variable` installs this."""

    def run_linked(self) -> None:
        """Compute its results from its own inputs, and note what it takes to do so again."""
        for variable in self._inputs:
            variable.buffers.data.storage.watch(closely=True)
        start = tick()
        self.run_forward(self._inputs, self.results)
        self.ran = start, tick()

    def disown(self, position: int) -> None:
        """Forget which variable stands for an output."""
        self._outputs[position] = weakref.ref(Variable.over(self.results[position]))

    def set_active_input_mask(self, mask: Sequence[bool]) -> None:
        """Leave out the inputs for which `mask` is false, and all that only they depend on."""
        self._settle()
        listed = self.inputs
        if not self.op.maskable:
            raise GraphError(f"{self.op.snake_name} cannot leave out any of its inputs.")
        if len(mask) != len(listed) or not any(mask):
            raise GraphError(f"`mask` needs {len(listed)} flags, and at least one that is true.")
        self._listed, self._inputs = listed, list(itertools.compress(listed, mask))
        self._bind(self._inputs, len(self.results))
        self.ran = NEVER
        edits.note()

    @property
    def inputs(self) -> list[Variable]:
        return list(self._listed or self._inputs)

    @property
    def outputs(self) -> list[Variable]:
        outputs = []
        for position, reference in enumerate(self._outputs):
            if (output := reference()) is None:  # one of several, which the program has dropped
                output = Variable.over(self.results[position], self)
                self._outputs[position] = weakref.ref(output)
            outputs.append(output)
        return outputs

    # Running on any variables

    def setup(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        """Check the shapes of `inputs`, and give `outputs` theirs."""
        self._settle()
        self._bind(inputs, len(outputs))
        if self.op.sized_by_data:
            self.run_forward(inputs, [output.buffers for output in outputs], replay=True)
            return
        for output, shape in zip(outputs, self.call.output_shapes, strict=True):
            output.reset_shape(shape, force=True)

    setup_recompute = setup

    def forward(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        """Compute the data of `outputs` from that of `inputs`."""
        self._follow(inputs, outputs)
        self.run_forward(inputs, [output.buffers for output in outputs])

    def recompute(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        """Repeat the last `forward`, with its random numbers and without its effects."""
        self._follow(inputs, outputs)
        self.run_forward(inputs, [output.buffers for output in outputs], replay=True)

    def need_setup_recompute(self, o: int) -> bool:
        """Never: a function always keeps what it takes to repeat its last run."""
        return False

    def _follow(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._settle()
        shapes = tuple(each.shape for each in inputs), [each.shape for each in outputs]
        if not hasattr(self, "call") or shapes != (self.call.input_shapes, self.call.output_shapes):
            self.setup(inputs, outputs)

    def backward(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        accum: Sequence[bool] | None = None,
    ) -> None:
        """Add to the gradients of `inputs`, or overwrite those for which `accum` is false."""
        self._follow(inputs, outputs)
        accumulate = [*(() if accum is None else accum), *[True] * len(inputs)][: len(inputs)]
        self.run_backward(inputs, [output.buffers for output in outputs], accumulate)


def as_tuple(made: Any) -> tuple[Any, ...]:
    """What a call of a function has returned, be it one output or several."""
    return made if isinstance(made, tuple) else (made,)
