"""The search's inner step: adding rows of bytes with vector instructions.

Numba's own vectoriser would widen every byte before adding it. Stating the vectors keeps the sums in bytes,
and LLVM fits them to the registers of whichever processor it is.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...support.kernels import Array

ROWS = 16
LEVELS = 16  # a field's values are below this, so that two fit a byte, as does the sum of ROWS of them
HALF = 16  # bytes of a cell: its first values are in their low halves, and the rest in their high ones
CACHE_LINE = 64
RUN = 4  # neighbouring cells that are added at once
WINDOW = 8  # fine cells searched along each axis around a coarse peak


def halved(values: Array) -> Array:
    """Pack the last axis into HALF bytes. The search waits for memory, so this makes it faster."""
    return values[..., :HALF] | values[..., HALF:] << 4


def _vector(bits: int, lanes: int) -> Any:
    return ir.VectorType(ir.IntType(bits), lanes)


def _adder(width: int, summed: Callable[[Any, Iterator[Any]], Any]) -> Any:
    """Make a function that adds to `sums[at:]` what is `summed` from `field[start + offset:][:width]`, for
    ROWS offsets from `offsets[first]`.

    `sums` is uint16 and `field` uint8, both contiguous and indexed as if flat. Nothing is checked.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sums, field, offsets = (
            builder.gep(
                context.make_array(signature.args[i])(context, builder, values[i]).data, [values[i + 1]]
            )
            for i in (0, 2, 4)
        )
        starts = (
            builder.gep(field, [builder.load(cgutils.gep(builder, offsets, row))]) for row in range(ROWS)
        )
        rows = (builder.load(builder.bitcast(at, _vector(8, width).as_pointer()), align=1) for at in starts)
        total = summed(builder, rows)
        wide = _vector(16, total.type.count)
        target = builder.bitcast(sums, wide.as_pointer())
        builder.store(builder.add(builder.load(target, align=2), builder.zext(total, wide)), target, align=2)

    def add(typing: Any, sums: Any, at: Any, field: Any, start: Any, offsets: Any, first: Any) -> Any:
        return types.void(sums, types.int64, field, types.int64, offsets, types.int64), generate

    return intrinsic(add)


def _sum_of_halved(builder: Any, rows: Iterator[Any]) -> Any:
    """Bytes can only be shifted in pairs, so each sum is 16 times its neighbour's too high, and wraps round.

    The topmost has no such neighbour, and the others follow from it.
    """
    narrow, wide = _vector(8, RUN * HALF), _vector(16, RUN * HALF // 2)

    def shifted(row: Any, bits: int) -> Any:
        return builder.bitcast(builder.lshr(builder.bitcast(row, wide), ir.Constant(wide, bits)), narrow)

    def less(row: Any, neighbour: Any) -> Any:
        return builder.sub(row, builder.shl(neighbour, ir.Constant(narrow, 4)))

    lows = highs = narrow(None)
    for row in rows:
        lows, highs = builder.add(lows, row), builder.add(highs, shifted(row, 4))
    high = less(highs, shifted(less(lows, highs), 8))
    low = less(lows, high)
    order = [
        half + cell + i
        for cell in range(0, RUN * HALF, HALF)
        for half in (0, RUN * HALF)
        for i in range(HALF)
    ]
    return builder.shuffle_vector(low, high, _vector(32, len(order))(order))


add_window = _adder(WINDOW, lambda builder, rows: reduce(builder.add, rows))
add_run = _adder(RUN * HALF, _sum_of_halved)


@intrinsic(prefer_literal=True)
def raise_to_maxima(typing: Any, sums: Any, best: Any, width: Any) -> Any:
    """Raise `best` to the maximum of each column of `sums`: contiguous uint16 rows of a constant `width`."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    wide = _vector(16, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, target = (context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 1))
        rows, best = (builder.bitcast(array.data, wide.as_pointer()) for array in (source, target))
        top = cgutils.alloca_once_value(builder, builder.load(best, align=2))
        with cgutils.for_range(builder, builder.extract_value(source.shape, 0)) as loop:
            row, so_far = builder.load(builder.gep(rows, [loop.index]), align=2), builder.load(top)
            builder.store(builder.select(builder.icmp_unsigned(">", row, so_far), row, so_far), top)
        builder.store(builder.load(top), best, align=2)

    return types.void(sums, best, width), generate


@intrinsic
def prefetch(typing: Any, array: Any) -> Any:
    """Bring a contiguous array of bytes into the cache, which is quicker in order than on demand."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source = context.make_array(signature.args[0])(context, builder, values[0])
        size = source.nitems
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(CACHE_LINE)) as (at, _):
            builder.load_atomic(builder.gep(source.data, [at]), "monotonic", 1)  # unlike others, it is kept

    return types.void(array), generate
