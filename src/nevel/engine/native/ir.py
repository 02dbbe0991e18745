"""Functions in LLVM's assembly language, written line by line as text.

A type is just its name, and LLVM checks the types when it parses the text. Making an object of
every instruction and type, as `llvmlite.ir` does, would add half to the time of compiling.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence

BIT, BYTE, INT32, INT64, POINTER, VOID = "i1", "i8", "i32", "i64", "ptr", "void"
HALF, FLOAT, DOUBLE = "half", "float", "double"

Odds = tuple[int, int]
"""How often a condition is expected to hold, and how often not."""

RARELY: Odds = 1, 99


def vector_type(element: str, width: int) -> str:
    return f"<{width} x {element}>"


@functools.cache
def width_of(kind: str) -> int:
    return int(kind[1 : kind.index(" ")])


def element_of(kind: str) -> str:
    return kind[kind.rindex(" ") + 1 : -1]


class Value:
    """An operand. As text it has its type before its name, as most instructions want."""

    __slots__ = ("name", "operation", "type")

    def __init__(self, kind: str, name: str, operation: str = "") -> None:
        self.type, self.name = kind, name
        self.operation = operation
        """With its flags, if it is the result of arithmetic."""

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


class Constant(Value):
    __slots__ = ("number",)

    def __init__(self, kind: str, number: float) -> None:
        """A float must be one that `kind` holds exactly."""
        exact = f"0x{struct.pack('>d', number).hex()}" if isinstance(number, float) else int(number)
        super().__init__(kind, str(exact))
        self.number = number


class Constants(Value):
    """A vector of constants."""

    __slots__ = ("numbers",)

    def __init__(self, element: str, numbers: Sequence[float]) -> None:
        lanes = ", ".join([str(Constant(element, number)) for number in numbers])
        super().__init__(vector_type(element, len(numbers)), f"<{lanes}>")
        self.numbers = numbers


class Block:
    """Instructions that run one after another, and end in a branch."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.phis: list[Phi] = []
        self.lines: list[str] = []


class Phi(Value):
    """A value that depends on the block from which its own was entered."""

    __slots__ = ("_sources",)

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(kind, name)
        self._sources: list[str] = []

    def takes(self, value: Value, source: Block) -> None:
        self._sources.append(f"[{value.name}, %{source.label}]")

    @property
    def line(self) -> str:
        return f"{self.name} = phi {self.type} {', '.join(self._sources)}"


class Function:
    """It returns nothing. Instructions go to the end of `block`."""

    def __init__(self, parameters: Sequence[str]) -> None:
        self._names = map("%v{}".format, itertools.count())
        self._blocks: list[Block] = []
        self.globals: dict[str, str] = {}
        """The declarations that it needs, by name."""
        self.parameters = [Value(kind, next(self._names)) for kind in parameters]
        self._entry, self.block = self.new_block(), self.new_block()

    def definition(self, name: str) -> str:
        lines = [f"define void @{name}({_listed(self.parameters)}) nounwind {{"]
        for block in self._blocks:
            lines += f"{block.label}:", *(phi.line for phi in block.phis), *block.lines
            if block is self._entry:
                lines.append(f"br label %{self._blocks[1].label}")
        return "\n".join([*lines, "}"])

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def compute(self, kind: str, instruction: str, operation: str = "") -> Value:
        """The result, of the type `kind`, of any instruction."""
        name = next(self._names)
        self.block.lines.append(f"{name} = {instruction}")
        return Value(kind, name, operation)

    # Arithmetic

    def apply(self, operation: str, left: Value, right: Value) -> Value:
        return self.compute(left.type, f"{operation} {left}, {right.name}", operation)

    def compare(self, relation: str, left: Value, right: Value) -> Value:
        """`relation` is such as `icmp slt`."""
        kind = vector_type(BIT, width_of(left.type)) if left.type[0] == "<" else BIT
        return self.compute(kind, f"{relation} {left}, {right.name}")

    def negate(self, condition: Value) -> Value:
        return self.apply("xor", condition, Constant(BIT, True))

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return self.compute(if_true.type, f"select {condition}, {if_true}, {if_false}")

    def cast(self, operation: str, value: Value, kind: str) -> Value:
        return self.compute(kind, f"{operation} {value} to {kind}")

    def hidden(self, value: Value) -> Value:
        """An integer or address, as the result of assembly code that does nothing."""
        call = f'call {value.type} asm "", "=r,0"({value}) nounwind willreturn memory(none)'
        return self.compute(value.type, call)

    # Lanes

    def extract(self, vector: Value, lane: int) -> Value:
        return self.compute(element_of(vector.type), f"extractelement {vector}, i32 {lane}")

    def insert(self, vector: Value, lane: int, element: Value) -> Value:
        return self.compute(vector.type, f"insertelement {vector}, {element}, i32 {lane}")

    def shuffle(self, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        kind = vector_type(element_of(first.type), len(lanes))
        return self.compute(kind, f"shufflevector {first}, {second}, {_mask(*lanes)}")

    # Memory

    def allocate(self, element: str, size: int) -> Value:
        """Room on the stack, which starts on a cache line."""
        with self.at_entry():
            return self.compute(POINTER, f"alloca [{size} x {element}], align 64")

    def move(self, address: Value, element: str, count: Value) -> Value:
        return self.compute(POINTER, f"getelementptr {element}, {address}, {count}")

    def load(self, kind: str, address: Value, alignment: int = 8) -> Value:
        return self.compute(kind, f"load {kind}, {address}, align {alignment}")

    def store(self, value: Value, address: Value, alignment: int = 8) -> None:
        self.do(f"store {value}, {address}, align {alignment}")

    # Other functions

    def declare(self, returns: str, name: str, parameters: Iterable[str]) -> Value:
        if name not in self.globals:
            self.globals[name] = f"declare {returns} @{name}({_listed(parameters)})"
        return Value(POINTER, f"@{name}")

    def word_with(self, function: Value) -> Value:
        """A word of data that holds the address of a function."""
        name = f"{function.name}.address"
        self.globals[name] = f"{name} = private global {function}"
        return Value(POINTER, name)

    def call(self, returns: str, function: Value, arguments: Sequence[Value]) -> Value:
        instruction = f"call {returns} {function.name}({_listed(arguments)})"
        if returns != VOID:
            return self.compute(returns, instruction)
        self.do(instruction)
        return Value(VOID, "")

    def intrinsic(self, returns: str, name: str, *arguments: Value) -> Value:
        function = self.declare(returns, f"llvm.{name}", (each.type for each in arguments))
        return self.call(returns, function, arguments)

    # Control

    def new_block(self) -> Block:
        self._blocks.append(Block(f"b{len(self._blocks)}"))
        return self._blocks[-1]

    def phi(self, kind: str) -> Phi:
        self.block.phis.append(Phi(kind, next(self._names)))
        return self.block.phis[-1]

    def jump(self, target: Block) -> None:
        self.do(f"br label %{target.label}")

    def branch(self, condition: Value, yes: Block, no: Block, odds: Odds | None = None) -> None:
        hint = f', !prof !{{!"branch_weights", i32 {odds[0]}, i32 {odds[1]}}}' if odds else ""
        self.do(f"br {condition}, label %{yes.label}, label %{no.label}{hint}")

    def leave(self) -> None:
        self.do("ret void")

    @contextlib.contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        inside, after = self.new_block(), self.new_block()
        self.branch(condition, inside, after, RARELY if rarely else None)
        self.block = inside
        yield
        if self.block.lines[-1:] != ["ret void"]:
            self.jump(after)
        self.block = after

    @contextlib.contextmanager
    def at_entry(self) -> Iterator[None]:
        """Instructions that run once, before all others."""
        current, self.block = self.block, self._entry
        yield
        self.block = current


def module(functions: Mapping[str, Function]) -> str:
    """The text of a module that has these functions, under their names."""
    needed = {name: line for each in functions.values() for name, line in each.globals.items()}
    definitions = (function.definition(name) for name, function in functions.items())
    return "\n".join([*definitions, *needed.values(), ""])


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


@functools.lru_cache(1024)
def _mask(*lanes: int) -> str:
    return str(Constants(INT32, lanes))
