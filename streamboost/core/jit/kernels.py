"""Lets compiled code call functions, and the methods of named tuples."""

import inspect
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import infer_getattr, lower_builtin, register_jitable

from streamboost.core.jit.libraries import INLINED
from streamboost.core.jit.references import ReferenceType
from streamboost.core.jit.units import Unit, lower_call

_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T", bound=type)

_RETURN_TYPES = {None: types.none, bool: types.boolean, int: types.int64, float: types.float64}
_not_inlined: dict[Callable[..., Any], Any] = {}  # with the type that each returns
_methods: dict[tuple[type, str], type] = {}


def kernel(function: _F) -> _F:
    """Let compiled code call `function`. Called from Python, it stays Python."""
    return register_jitable(**INLINED)(function)


def not_inlined(method: _F) -> _F:
    """Make a long method of a `compiled` class a unit of its own. A call costs a few nanoseconds.

    Its callers are compiled without it, so they rely on its return annotation: None, bool, int,
    float or a tuple of those.
    """
    _not_inlined[method] = _return_type(method.__annotations__["return"])
    return method


def _return_type(annotation: Any) -> Any:
    if typing.get_origin(annotation) is tuple:
        return types.BaseTuple.from_types(list(map(_return_type, typing.get_args(annotation))))
    if annotation not in _RETURN_TYPES:
        raise TypeError(f"a not_inlined method returns numbers or None, not {annotation}")
    return _RETURN_TYPES[annotation]


def compiled(cls: _T) -> _T:
    """Let compiled code call the methods of a `NamedTuple`, with positional arguments.

    Numba tells named tuples apart by class name, so each needs a name of its own.
    """
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            bind = _bind_unit if member in _not_inlined else _bind_kernel
            _methods[cls, name] = bind(member)
    return cls


def _bind_kernel(function: Callable[..., Any]) -> type:
    kernel(function)

    def resolve(typing_context: Any, args: tuple[Any, ...]) -> Any:
        return typing_context.resolve_value_type(function).get_call_type(typing_context, args, {})

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        callee = context.typing_context.resolve_value_type(function)
        typed = resolve(context.typing_context, signature.args)
        implementation = context.get_function(callee, typed)
        context.add_linking_libs(getattr(implementation, "libs", ()))
        return implementation(builder, args)

    return _bind(function, resolve, lower)


def _bind_unit(function: Callable[..., Any]) -> type:
    def resolve(typing_context: Any, args: tuple[Any, ...]) -> Any:
        signature = _not_inlined[function](*map(types.unliteral, args))
        return signature.replace(pysig=inspect.signature(function))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        unit = Unit.of(function, signature.args, signature.return_type)
        return lower_call(context, builder, unit, args)

    return _bind(function, resolve, lower)


def _bind(function: Any, resolve: Callable[..., Any], lower: Callable[..., Any]) -> type:
    """Type and lower `self.function(...)` as `function(self, ...)`.

    Numba's `overload_method` cannot serve: it allows one signature for a name across all tuples.
    """

    class Bound(AbstractTemplate):
        key = function, "bound"
        this: Any

        def generic(self, args: tuple[Any, ...], kws: dict[str, Any]) -> Any:
            return None if kws else resolve(self.context, (self.this, *args)).as_method()

    lower_builtin(Bound.key, types.VarArg(types.Any))(lower)
    return Bound


@infer_getattr
class _TupleMembers(AttributeTemplate):
    key: Any = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:  # type: ignore[override]
        template = _methods.get((owner.instance_class, name))
        return template and types.BoundFunction(template, owner)


@infer_getattr
class _ReferenceMembers(_TupleMembers):
    key = ReferenceType

    def generic_resolve(self, owner: Any, name: str) -> Any:  # type: ignore[override]
        if name in owner.instance_class._fields:
            return owner.field(name)[0]
        return super().generic_resolve(owner, name)
