"""A function that is compiled by itself: its name, its machine code as bytes, and calls to it.

One unit calls another through a pointer, which is set when the callee is loaded. So units can be
compiled and loaded in any order, and in different processes.
"""

import contextlib
import ctypes
import functools
import gc
import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NamedTuple

import llvmlite
import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from streamboost.core.jit.libraries import ENTRY_POINT, NOT_INLINED
from streamboost.core.jit.references import load_constant
from streamboost.core.jit.sources import source_digests

_SETTINGS_THAT_CHANGE_CODE = "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "OPT", "LOOP_VECTORIZE"


class Unit(NamedTuple):
    name: str  # holds a digest of all that decides the code, so no cache can give stale code for it
    function: Callable[..., Any]
    argument_types: tuple[Any, ...]
    return_type: Any  # None for an entry point, whose type is inferred

    @classmethod
    def of(cls, function: Any, argument_types: tuple[Any, ...], return_type: Any = None) -> "Unit":
        unit = cls("", function, tuple(argument_types), return_type)
        platform = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        processor = cpu_target.target_context.codegen().magic_tuple()
        signature = function.__qualname__, unit.argument_types, return_type
        settings = [getattr(numba.config, name) for name in _SETTINGS_THAT_CHANGE_CODE]
        described = repr((signature, source_digests(unit.modules()), platform, processor, settings))
        digest = hashlib.sha256(described.encode()).hexdigest()[:24]
        return unit._replace(name=f"{function.__name__}_{digest}")

    def modules(self) -> set[str]:
        """Those of the function and of the named tuples that it takes."""
        return {self.function.__module__, *_tuple_modules(self.argument_types)}


def _tuple_modules(kinds: tuple[Any, ...]) -> Iterator[str]:
    for kind in kinds:
        if hasattr(kind, "instance_class"):
            yield kind.instance_class.__module__
        yield from _tuple_modules(getattr(kind, "types", ()))


class Compiled(NamedTuple):
    result: Any  # Numba's `CompileResult`, which keeps the machine code alive
    callees: list[Unit]


# Each unit that code lowered in this process calls, by name.
_called: dict[str, Unit] = {}
_on_call: ContextVar[Callable[[Unit], None]] = ContextVar("on_call")


def lower_call(context: Any, builder: Any, unit: Unit, args: Any) -> Any:
    """Write a call of `unit`, which need not have been compiled yet."""
    _called[unit.name] = unit
    _pointer(unit.name)
    _on_call.get(lambda unit: None)(unit)
    convention, module = context.call_conv, builder.module
    kind = convention.get_function_type(unit.return_type, unit.argument_types).as_pointer()
    pointer = module.globals.get(unit.name) or ir.GlobalVariable(module, kind, unit.name)
    status, value = convention.call_function(
        builder, load_constant(builder, pointer, kind), unit.return_type, unit.argument_types, args
    )
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return value


@functools.cache
def _pointer(name: str) -> ctypes.c_void_p:
    """Where callers find the address of the unit of that name."""
    pointer = ctypes.c_void_p()
    llvm.add_symbol(name, ctypes.addressof(pointer))
    return pointer


@functools.cache
def prepare() -> None:
    """Have Numba load its own implementations, which takes about half a second."""
    cpu_target.target_context.refresh()


@global_compiler_lock
def compile_unit(unit: Unit, on_call: Callable[[Unit], None]) -> Compiled:
    """`on_call` is told of callees as they are met, so that others can start on them."""
    original = unit.function
    function = FunctionType(original.__code__, original.__globals__, original.__name__)
    function.__qualname__ = f"unit_{unit.name}"  # from which Numba makes the name of the symbol
    signature: Any = unit.argument_types
    if unit.return_type is None:
        dispatcher: Any = numba.njit(**ENTRY_POINT)(function)
    else:
        dispatcher, signature = numba.njit(**NOT_INLINED)(function), unit.return_type(*signature)
    token = _on_call.set(on_call)
    try:
        with _without_collections():
            dispatcher.compile(signature)
    finally:
        _on_call.reset(token)
    result = dispatcher.overloads[unit.argument_types]
    if result.library.has_dynamic_globals:
        raise TypeError(
            f"{original.__qualname__} uses a global by its address, which is of no use in another "
            "process. Pass pointers and arrays of a megabyte or more as arguments."
        )
    symbols = (variable.name for variable in result.library._final_module.global_variables)
    return _linked(unit, result, [_called[name] for name in symbols if name in _called])


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Numba makes millions of objects, which the garbage collector would go through many times."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@global_compiler_lock
def dumps(compiled: Compiled) -> bytes:
    return bytes(serialize.dumps((compiled.result._reduce(), compiled.callees)))


@global_compiler_lock
def loads(unit: Unit, data: bytes) -> Compiled:
    prepare()
    reduced, callees = pickle.loads(data)
    for callee in callees:
        _pointer(callee.name)
    return _linked(unit, CompileResult._rebuild(cpu_target.target_context, *reduced), callees)


def _linked(unit: Unit, result: Any, callees: list[Unit]) -> Compiled:
    _pointer(unit.name).value = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return Compiled(result, callees)
