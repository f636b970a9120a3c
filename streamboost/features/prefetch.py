"""Asks the processor for memory ahead of its use, so that many cache misses overlap."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from streamboost.core.jit import INLINED

# The arguments of `llvm.prefetch`: for reading, into all levels of the cache, of data.
_HINTS = (0, 3, 1)


def prefetch(array: NDArray[Any], index: int) -> None:
    """For an item of a one-dimensional array. Called from Python, it does nothing."""


@overload(prefetch, strict=False, jit_options=INLINED)
def _compile_prefetch(array: Any, index: Any) -> Any:
    return lambda array, index: _prefetch(array, index)


def _prefetch_code(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = context.make_array(array)(context, builder, args[0])
        item = cgutils.get_item_pointer(context, builder, array, items, [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * len(_HINTS)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(item, cgutils.voidptr_t)
        builder.call(function, [address, *map(cgutils.int32_t, _HINTS)])
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


_prefetch: Any = intrinsic(_prefetch_code)
