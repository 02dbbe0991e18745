"""From a kernel's description to machine code, which stays loaded while someone holds it."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite

from nevel.base.lazy import LazyModule
from nevel.engine import formula
from nevel.engine.native import cache, ir
from nevel.engine.native.builder import Builder, Int, Pointer
from nevel.engine.native.kernel import Kernel
from nevel.engine.native.target import Target, host
from nevel.engine.sizes import without_examples

llvm = LazyModule("llvmlite.binding")  # some hosts cannot load it

Generator = Callable[[], ir.Function]


class Code:
    """A function in memory. Its address is good only for as long as this object lives."""

    def __init__(self, address: int) -> None:
        self.address = address

    def function(self, *parameters: Any) -> Callable[..., None]:
        """For calls from Python, which run without the GIL. It keeps the code loaded."""
        function: Any = ctypes.CFUNCTYPE(None, *parameters)(self.address)
        function.code = self
        return function


class _Unit(NamedTuple):
    """Functions that were compiled together. LLVM frees them only with their whole engine."""

    engine: Any
    used: set[str]
    """The keys of those that are in `_loaded`."""


class _Loaded(NamedTuple):
    unit: str
    holder: weakref.ref[Code]


_lock = threading.Lock()
_units: dict[str, _Unit] = {}
_loaded: dict[str, _Loaded] = {}
_dropped: dict[str, object] = {}
"""The keys whose `Code` has died. Their memory is freed before anything else is loaded.

A finaliser that did so at once would swallow a Ctrl-C, and could hold LLVM's lock during a fork.
"""

# A child that was forked in the middle of another thread's compilation would wait for it for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def load_kernel(kernel: Kernel, target: Target) -> Code:
    """As `void body(float **operands, int64 first_task, int64 end_task)`.

    A kernel with open sizes has one more operand: the values of the unknowns.
    """
    return load_kernels([kernel], target)[0]


def load_kernels(kernels: Sequence[Kernel], target: Target) -> list[Code]:
    """Those that are new are compiled together, which spares LLVM a start for each."""
    keys = [_key(repr(kernel), target) for kernel in kernels]
    generators = (kernel_generator(kernel, target) for kernel in kernels)
    code = _load(dict(zip(keys, generators, strict=True)), target)
    return [code[key] for key in keys]


def kernel_generator(kernel: Kernel, target: Target) -> Generator:
    @without_examples()
    def generate() -> ir.Function:
        b = Builder((ir.POINTER, ir.INT64, ir.INT64), target.lanes)
        code, (_, first, end) = b.code, b.code.parameters
        operands = [Pointer(code, code.slot(i)) for i in range(len(kernel.extents))]
        code.unknowns = len(operands)
        for task in b.loop(1) if kernel.has_one_task else b.loop(Int(code, end), Int(code, first)):
            kernel.emit(b, task, *operands)
        code.leave()
        return code

    return generate


def load_function(description: str, generate: Generator, target: Target) -> Code:
    """The function that `description` identifies, which is generated unless it is cached."""
    key = _key(description, target)
    return _load({key: generate}, target)[key]


def _load(generators: Mapping[str, Generator], target: Target) -> dict[str, Code]:
    with _lock:
        code = {key: _held(key, _loaded[key].unit) for key in generators if key in _loaded}
        if len(code) < len(generators):
            _unload_dropped()
        new = {}
        for key, generate in generators.items():
            if key not in code and (unit := _cached_unit(key)):
                code[key] = _held(key, unit)
            elif key not in code:
                new[key] = generate
        if new:
            unit = _compiled_unit(new, target)
            code.update((key, _held(key, unit)) for key in new)
        return code


def _cached_unit(key: str) -> str | None:
    """Load the unit that has a function. The function's entry in the cache names that unit."""
    if (entry := cache.read(key)) is None:
        return None
    if (unit := entry.decode()) not in _units:
        if (binary := cache.read(unit)) is None:
            return None
        _units[unit] = _Unit(_engine_with(binary), set())
    return unit


def _compiled_unit(generators: Mapping[str, Generator], target: Target) -> str:
    unit = _key(" ".join(generators), target)
    if unit not in _units:
        binary = object_code({_symbol(key): each for key, each in generators.items()}, target)
        if _generator_version() is not None:
            cache.write(unit, binary)
            for key in generators:
                cache.write(key, unit.encode())
        _units[unit] = _Unit(_engine_with(binary), set())
    return unit


def _held(key: str, unit: str) -> Code:
    """A function of a unit that is loaded, which stays so while the result lives."""
    if key in _loaded and (code := _loaded[key].holder()) is not None:
        return code
    if not (address := _units[unit].engine.get_function_address(_symbol(key))):
        raise RuntimeError(f"LLVM could not load the kernel {key}.")
    code = Code(address)
    holder = weakref.ref(code, functools.partial(_dropped.__setitem__, key))
    _units[unit].used.add(key)
    _loaded[key] = _Loaded(unit, holder)
    return code


def _symbol(key: str) -> str:
    return f"nevel_{key}"


def _unload_dropped() -> None:
    while _dropped:
        key, _ = _dropped.popitem()
        if key in _loaded and _loaded[key].holder() is None:  # it may have found a new holder
            unit = _loaded.pop(key).unit
            _units[unit].used.remove(key)
            if not _units[unit].used:
                _units.pop(unit).engine.close()


def would_cache(kernel: Kernel, target: Target) -> bool:
    """Whether the kernel has yet to be compiled, and would then go into the cache."""
    key = _key(repr(kernel), target)
    return key not in _loaded and _generator_version() is not None and cache.lacks(key)


def _key(description: str, target: Target) -> str:
    text = f"{_generator_version()} {target} {description}"
    return hashlib.sha256(text.encode()).hexdigest()[:40]


def object_code(generators: Mapping[str, Generator], target: Target) -> bytes:
    """An object file that has these functions, under their names."""
    machine = _machine(target)
    functions = {name: generate() for name, generate in generators.items()}
    # LLVM adds calls of its own, to probe Windows' stack or to round on an old processor. They go
    # through a table, for which the loader finds room only on a page of writable data.
    source = ir.module(functions) + "@room = global i64 0"
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    _passes().run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return machine.emit_object(module)


@functools.cache
def _passes() -> Any:
    """One for all kernels, because llvmlite never frees a pass manager."""
    # The generators vectorise and unroll for themselves, so a few quick passes are enough.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


@functools.cache
def _architecture(triple: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple)


def _new_machine(target: Target) -> Any:
    # LLVM's loader wants ELF on Windows too. The calling convention stays that of Windows.
    triple = f"{target.triple}-elf" if target.is_windows else target.triple
    return _architecture(triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small"
    )


_machine = functools.cache(_new_machine)


def _engine_with(binary: bytes) -> Any:
    llvm.check_jit_execution()  # the process may have given up that right since it last asked
    _offer_mathematics()
    empty, loader = llvm.parse_assembly(""), _architecture(host().triple).create_target_machine()
    # llvmlite's memory manager keeps code within 32 bits of its constants; LLVM's own does not.
    engine = llvm.create_mcjit_compiler(empty, loader, use_lmm=True)
    engine.remove_module(empty)  # compiling it would take longer than all the rest
    engine.add_object_file(llvm.ObjectFileRef.from_data(binary))
    engine.finalize_object()
    return engine


@functools.cache
def _offer_mathematics() -> None:
    """On Windows, LLVM would take `sin` from whichever library with that name was loaded last."""
    if sys.platform == "win32":
        library = ctypes.CDLL("ucrtbase")
        for operation in (formula.REAL | {"fmod"}) - {"div", "sigmoid"}:
            for name in operation, f"{operation}f":
                llvm.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)


@functools.cache
def _generator_version() -> str | None:
    """Changes with anything but the kernel and the target that could change the code.

    Without it, nothing is cached.
    """
    engine = Path(__file__).parents[1]
    modules = sorted([*engine.glob("native/*.py"), *engine.glob("sizes/*.py")])
    digest = source_digest(*modules, engine / "formula.py", engine / "primitives.py")
    return digest and f"{llvmlite.__version__} {llvm.llvm_version_info} {digest}"


def source_digest(*sources: Path) -> str | None:
    """None where the source is not in files, as in a frozen application."""
    try:
        return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    except OSError:
        return None
