"""Compiles functions and the methods of named tuples with Numba, on first use.

Kernels run without Numba's reference counting, whose atomic operations on every array of a state
would cost more than the arithmetic. In return a kernel cannot allocate: it uses loops, and scratch
arrays that belong to the state. There is no `fastmath`, so results do not depend on vector width.
"""

import ast
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import infer_getattr, lower_builtin, register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T", bound=type)


class _Unlinked(JITCodeLibrary):
    """A kernel's code as it was lowered, to be optimised only as part of an entry point.

    Numba would optimise each function and make machine code of it, together with all that it calls.
    That repeats the innermost kernels' share for every level of nesting, and nothing runs it.
    """

    codegen: Any = types.SimpleNamespace(set_env=lambda name, env: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _KernelCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _Unlinked(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Inlining spares each call the copy of a whole state's array descriptors.
CALLABLE: Any = {**_OPTIONS, "forceinline": True}
# For what only compiled code calls.
INLINED: Any = {**CALLABLE, "pipeline_class": _KernelCompiler}
_not_inlined: set[Callable[..., Any]] = set()
_methods: dict[tuple[type, str], type] = {}
_entry_points: dict[tuple[Callable[..., Any], tuple[Any, ...]], Callable[..., Any]] = {}
# A dispatcher takes its machine code with it when it is collected.
_dispatchers: list[Any] = []


def kernel(function: _F) -> _F:
    """Let compiled code call `function`. Called from Python, it stays Python."""
    return register_jitable(**{**INLINED, "forceinline": function not in _not_inlined})(function)


def not_inlined(method: _F) -> _F:
    """For a long method of a `compiled` class: LLVM's time grows faster than a function's size."""
    _not_inlined.add(method)
    return method


def compiled(cls: _T) -> _T:
    """Let compiled code call the methods of a `NamedTuple`, with positional arguments.

    Numba tells named tuples apart by class name, so each needs a name of its own.
    """
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            _methods[cls, name] = _bound_method(kernel(member))
    return cls


def _bound_method(function: Callable[..., Any]) -> type:
    """Type and lower `self.function(...)` as `function(self, ...)`.

    Numba's `overload_method` cannot serve: it allows one signature for a name across all tuples.
    """

    class Bound(AbstractTemplate):
        key = function, "bound"
        this: Any

        def generic(self, args: tuple[Any, ...], kws: dict[str, Any]) -> Any:
            callee = self.context.resolve_value_type(function)
            return callee.get_call_type(self.context, (self.this, *args), kws).as_method()

    @lower_builtin(Bound.key, numba.types.VarArg(numba.types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        callee = context.typing_context.resolve_value_type(function)
        typed = callee.get_call_type(context.typing_context, signature.args, {})
        implementation = context.get_function(callee, typed)
        context.add_linking_libs(getattr(implementation, "libs", ()))
        return implementation(builder, args)

    return Bound


@infer_getattr
class _Methods(AttributeTemplate):
    key = numba.types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:  # type: ignore[override]
        template = _methods.get((owner.instance_class, name))
        return template and numba.types.BoundFunction(template, owner)


def entry_point(function: _F, *examples: Any) -> _F:
    """Compile `function` for arguments like `examples`, or load it from the disk cache.

    The result releases the GIL and skips Numba's dispatch, so it must be given arguments of
    exactly the examples' types, arrays C-contiguous if the examples are.
    """
    key = (function, tuple(map(_fingerprint, examples)))
    if key not in _entry_points:
        # Imported here, which keeps it out of the digest: it has no part in the code.
        from streamboost.core.jit.cache import CompileCache

        signature = tuple(map(numba.typeof, examples))
        modules = {function.__module__, *_tuple_modules(examples)}
        # Numba names cache files after the function and checks only that function's file for
        # changes. A name made from the types and all reachable source cannot find stale code, and
        # gives processes that compile different models at once no index file to race for.
        digest = hashlib.sha256(repr((signature, _source_digests(modules))).encode()).hexdigest()
        copy = types.FunctionType(function.__code__, function.__globals__, function.__name__)
        copy.__qualname__ = f"{function.__name__}_{digest[:20]}"
        dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(copy)
        dispatcher._cache = CompileCache(copy)
        entry = dispatcher.compile(signature)
        _dispatchers.append(dispatcher)
        _entry_points[key] = entry
    return cast(_F, _entry_points[key])


def _fingerprint(value: Any) -> Any:
    """What decides a value's Numba type, found much faster than `numba.typeof` does."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.c_contiguous, value.flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_fingerprint, value)
    return type(value)


def _tuple_modules(value: Any) -> Iterator[str]:
    if isinstance(value, tuple):
        if hasattr(value, "_fields"):
            yield type(value).__module__
        for item in value:
            yield from _tuple_modules(item)


def _source_digests(roots: set[str]) -> list[str]:
    """Digests of the modules `roots`, and of every streamboost module that they import."""
    digests: dict[str, str] = {}
    pending = set(roots)
    while pending:
        name = pending.pop()
        digests[name], imported = _read_module(name)
        pending |= imported - digests.keys()
    return sorted(digests.values())


@functools.cache
def _read_module(name: str) -> tuple[str, frozenset[str]]:
    source = inspect.getsource(sys.modules[name])
    imported: set[str] = set()
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                imported.add(submodule if submodule in sys.modules else node.module)
    ours = frozenset(module for module in imported if module.startswith("streamboost."))
    return hashlib.sha256(source.encode()).hexdigest(), ours
