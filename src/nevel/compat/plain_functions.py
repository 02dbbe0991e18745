"""Two ready-made `PythonFunction`s."""

from nevel.graph import Variable
from nevel.graph.python_function import PythonFunction


class _Constant(PythonFunction):
    """One output of one value, which runs after its inputs and passes no gradient to them."""

    value: float

    def min_outputs(self) -> int:
        return 1

    def forward_impl(self, inputs: list[Variable], outputs: list[Variable]) -> None:
        outputs[0].data.fill(self.value)

    def backward_impl(
        self,
        inputs: list[Variable],
        outputs: list[Variable],
        propagate_down: list[bool],
        accum: list[bool],
    ) -> None:
        for variable, wanted, adds in zip(inputs, propagate_down, accum, strict=True):
            if wanted and not adds:
                variable.grad.zero()

    def grad_depends_input_data(self, i: int, j: int) -> bool:
        return False

    def grad_depends_output_data(self, i: int, o: int) -> bool:
        return False


class Dummy(_Constant):
    """A single 0 that depends on any number of inputs."""

    value = 0

    @property
    def name(self) -> str:
        return "PythonDummy"

    def setup_impl(self, inputs: list[Variable], outputs: list[Variable]) -> None:
        outputs[0].reset_shape((), True)


class GradEndFunction(_Constant):
    """Ones in the shape of its input: the gradient that a gradient graph starts from."""

    value = 1

    def setup_impl(self, inputs: list[Variable], outputs: list[Variable]) -> None:
        outputs[0].reset_shape(inputs[0].shape, True)
