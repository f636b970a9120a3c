"""Arithmetic on rows of float32, four numbers at a time.

Rows hold a few numbers for each class. LLVM's own vectorised loops begin with checks that cost
more than such a row, so the one operation that matters is written out as vector instructions.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from streamboost.core.jit import INLINED, kernel

Singles = NDArray[np.float32]

LANES = 4
_KEEP_ALL = (1.0,) * LANES


def padded(n: int) -> int:
    """The length of a row for `n` numbers: a positive multiple of `LANES`."""
    return LANES * max(1, -(-n // LANES))


def singles(*shape: int) -> Singles:
    return np.zeros(shape, np.float32)


def packed(k: int, *shape: int) -> tuple[Singles, Singles]:
    """Rows of one number a class, and a view of one more number in the padding of each.

    Adding or clearing a row does the same to its extra number, in the same instruction.
    """
    rows = singles(*shape, padded(k + 1))
    return rows, rows[..., k]


def fade_add(target: Singles, keep: tuple[float, ...], source: Singles, scale: Any) -> None:
    """`target = keep * target + scale * source`, where `keep` has one factor a lane.

    Both rows are contiguous, `target` has a `padded` length, and `source` is at least as long.
    """
    factors = np.tile(np.array(keep, np.float32), len(target) // LANES)
    target[:] = factors * target + np.float32(scale) * source[: len(target)]


@overload(fade_add, strict=False, jit_options=INLINED)
def _compile_fade_add(target: Any, keep: Any, source: Any, scale: Any) -> Any:
    if target == source == numba.float32[::1]:
        return lambda target, keep, source, scale: _fade_add(target, keep, source, scale)
    return None


def _vector_code(_: Any, target: Any, keep: Any, source: Any, scale: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)

        def pack(values: Any, kind: Any) -> Any:
            packed = vector(None)
            for lane, value in enumerate(values):
                single = context.cast(builder, value, kind, numba.float32)
                packed = builder.insert_element(packed, single, cgutils.int32_t(lane))
            return packed

        keeps = pack(cgutils.unpack_tuple(builder, args[1]), keep.dtype)
        scales = pack([args[3]] * LANES, scale)
        rows = [context.make_array(target)(context, builder, args[i]) for i in (0, 2)]
        length = builder.extract_value(rows[0].shape, 0)

        entry = builder.block
        loop, done = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        at = builder.phi(length.type)
        into, out_of = (
            builder.bitcast(builder.gep(row.data, [at]), vector.as_pointer()) for row in rows
        )
        kept = builder.fmul(keeps, builder.load(into, align=4))
        added = builder.fmul(scales, builder.load(out_of, align=4))
        builder.store(builder.fadd(kept, added), into, align=4)
        following = builder.add(at, length.type(LANES))
        at.add_incoming(length.type(0), entry)
        at.add_incoming(following, loop)
        builder.cbranch(builder.icmp_signed("<", following, length), loop, done)
        builder.position_at_end(done)
        return context.get_dummy_value()

    return numba.none(target, keep, source, scale), generate


_fade_add: Any = intrinsic(_vector_code)


@kernel
def add(target: Singles, source: Singles, scale: Any) -> None:
    """`target += scale * source`, for rows as in `fade_add`."""
    fade_add(target, _KEEP_ALL, source, scale)


@kernel
def clear(row: Singles) -> None:
    for c in range(len(row)):
        row[c] = 0.0


@kernel
def dot(a: Singles, b: Singles, k: int) -> float:
    """Over the first `k` numbers."""
    total = 0.0
    for c in range(k):
        total += np.float64(a[c]) * b[c]
    return total
