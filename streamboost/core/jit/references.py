"""Hands a named tuple to compiled code as one pointer.

Numba passes a tuple by value, with seven or more arguments for each array in it. For a state of
200 arrays, that is a large part of the compile time, and microseconds of every call from Python.
A reference points to a block of 8-byte words in the order of the fields, nested tuples included:
a number takes one word, and an array has its address, size, shape and strides.
"""

import functools
import hashlib
import struct
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import (
    NativeValue,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

_WORD = ir.IntType(64)
_POINTER = _WORD.as_pointer()


class ReferenceType(types.Type):
    """Compiled code can read the fields and call the methods, but not index or unpack it."""

    def __init__(self, instance_class: Any, members: tuple[Any, ...]) -> None:
        self.instance_class, self.types = instance_class, members
        # Numba tells types apart by name, and repeats the name in that of every function.
        layout = repr((instance_class.__module__, instance_class._fields, members))
        digest = hashlib.sha256(layout.encode()).hexdigest()[:16]
        super().__init__(f"{instance_class.__name__}_{digest}")

    def field(self, name: str) -> tuple[Any, int]:
        """A field's type, and its offset in words."""
        index = self.instance_class._fields.index(name)
        return self.types[index], sum(map(_words, self.types[:index]))


class Reference(int):
    """The address of a named tuple's block. It keeps the block and the arrays alive."""

    target: Any
    block: Any
    kind: ReferenceType


typeof_impl.register(Reference)(lambda reference, context: reference.kind)


class Referrer:
    """Gives a reference to a state, and makes a new one only when it is given another state.

    Later states must have the types of the first, as for an entry point.
    """

    def __init__(self) -> None:
        self._last: Reference | None = None

    def refer(self, state: Any) -> Reference:
        last = self._last
        if last is not None and last.target is state:
            return last
        kind = last.kind if last else _type_of(state)
        words: list[int] = []
        _pack(state, words, kind)
        block = np.array(words, np.int64)
        reference = self._last = Reference(block.ctypes.data)
        reference.target, reference.block, reference.kind = state, block, kind
        return reference


def fingerprint(value: Any) -> Any:
    """What decides a value's Numba type, found much faster than `numba.typeof` does."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(fingerprint, value)
    return value.kind if isinstance(value, Reference) else type(value)


_types: dict[Any, Any] = {}


def _type_of(value: Any) -> Any:
    key = fingerprint(value)
    if key not in _types:
        if hasattr(value, "_fields"):
            _types[key] = ReferenceType(type(value), tuple(map(_type_of, value)))
        elif isinstance(value, tuple):
            _types[key] = types.BaseTuple.from_types(list(map(_type_of, value)))
        elif isinstance(value, np.ndarray | int | float | np.integer | np.floating | np.bool_):
            _types[key] = numba.typeof(value)
        else:
            raise TypeError(f"a state holds arrays, numbers and tuples, but not {value!r:.80}")
    return _types[key]


@functools.cache
def _words(kind: Any) -> int:
    if hasattr(kind, "types"):
        return sum(map(_words, kind.types))
    return 2 + 2 * kind.ndim if isinstance(kind, types.Array) else 1


def _pack(values: Any, words: list[int], kind: Any) -> None:
    for value, member in zip(values, kind.types, strict=True):
        if isinstance(value, np.ndarray):
            words += value.ctypes.data, value.size, *value.shape, *value.strides
        elif isinstance(value, tuple):
            _pack(value, words, member)
        else:
            words += struct.unpack("q", np.array(value, member.name).tobytes().ljust(8, b"\0"))


@register_model(ReferenceType)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: ReferenceType) -> None:
        super().__init__(manager, kind, _POINTER)

    def from_argument(self, builder: Any, value: Any) -> Any:
        # Lets LLVM read a field ahead of the branch or loop that needs it.
        if isinstance(value, ir.Argument):
            value.attributes.dereferenceable = 8 * _words(self.fe_type)
            value.attributes.align = 8
        return value


@unbox(ReferenceType)
def _unbox(kind: ReferenceType, reference: Any, c: Any) -> Any:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(reference), _POINTER))


@lower_getattr_generic(ReferenceType)
def _lower_field(context: Any, builder: Any, kind: ReferenceType, block: Any, name: str) -> Any:
    member, offset = kind.field(name)
    return _load(context, builder, member, _at(builder, block, offset))


def _at(builder: Any, block: Any, offset: int) -> Any:
    return builder.gep(block, [_WORD(offset)], inbounds=True)


def _load(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    if isinstance(kind, ReferenceType):
        return address
    if isinstance(kind, types.Array):
        return builder.call(_array_loader(context, builder.module, kind), [address])
    if isinstance(kind, types.Tuple | types.UniTuple):
        items, offset = [], 0
        for member in kind.types:
            items.append(_load(context, builder, member, _at(builder, address, offset)))
            offset += _words(member)
        return context.make_tuple(builder, kind, items)
    stored = load_constant(builder, address, context.get_data_type(kind))
    return context.data_model_manager[kind].from_data(builder, stored)


def load_constant(builder: Any, address: Any, kind: Any) -> Any:
    """Load what no store can change, so that LLVM may keep it in a register throughout a loop."""
    value = builder.load(builder.bitcast(address, kind.as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _array_loader(context: Any, module: Any, kind: Any) -> Any:
    """A function that reads an array's words. Calling it makes less code than repeating it."""
    name = f"load_{kind.dtype}_array_{kind.ndim}d"
    if name in module.globals:
        return module.globals[name]
    array_type = context.get_value_type(kind)
    function = ir.Function(module, ir.FunctionType(array_type, [_POINTER]), name)
    function.linkage = "linkonce_odr"
    function.attributes.add("alwaysinline")
    builder = ir.IRBuilder(function.append_basic_block())
    position = context.data_model_manager[kind].get_field_position
    item = context.get_data_type(kind.dtype)
    places: list[Any] = [position("data"), position("nitems")]
    places += [[position(part), axis] for part in ("shape", "strides") for axis in range(kind.ndim)]
    array = array_type(None)
    for offset, place in enumerate(places):
        word = _WORD if offset else item.as_pointer()
        value = load_constant(builder, _at(builder, function.args[0], offset), word)
        array = builder.insert_value(array, value, place)
    size = _WORD(context.get_abi_sizeof(item))
    builder.ret(builder.insert_value(array, size, position("itemsize")))
    return function
