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

from ...support.intrinsics import generator, integers, pointer_to, shuffled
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


def _adder(load: Callable[[Any, Any, Any, Any], Any], summed: Callable[[Any, Iterator[Any]], Any]) -> Any:
    """Make a function that adds to `sums[at:]` what is `summed` from the rows that `load` reads from
    `field[start:]`, at ROWS offsets from `offsets[first]`.

    `sums` is uint16 and `field` uint8, both contiguous and indexed as if flat. Nothing is checked.
    """

    @generator
    def generate(builder: Any, sums: Any, at: Any, field: Any, start: Any, offsets: Any, first: Any) -> None:
        own = builder.gep(offsets.data, [first])
        steps = (builder.load(cgutils.gep(builder, own, row)) for row in range(ROWS))
        total = summed(builder, (load(builder, field.data, start, step) for step in steps))
        wide = integers(16, total.type.count)
        target = pointer_to(builder, wide, sums.data, at)
        builder.store(builder.add(builder.load(target, align=2), builder.zext(total, wide)), target, align=2)

    def add(typing: Any, sums: Any, at: Any, field: Any, start: Any, offsets: Any, first: Any) -> Any:
        return types.void(sums, types.int64, field, types.int64, offsets, types.int64), generate

    return intrinsic(add)


def _sum_of_halved(builder: Any, rows: Iterator[Any]) -> Any:
    """Bytes can only be shifted in pairs, so each sum is 16 times its neighbour's too high, and wraps round.

    The topmost has no such neighbour, and the others follow from it.
    """
    narrow, wide = integers(8, RUN * HALF), integers(16, RUN * HALF // 2)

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
    return shuffled(builder, low, order, high)


def _load_run(builder: Any, data: Any, start: Any, offset: Any) -> Any:
    return builder.load(pointer_to(builder, integers(8, RUN * HALF), data, start, offset), align=1)


def _load_window(builder: Any, data: Any, start: Any, offset: Any) -> Any:
    """Read one half of each of WINDOW bytes. The offset counts halves."""
    word = offset.type
    both = builder.load(pointer_to(builder, word, data, start, builder.lshr(offset, word(1))), align=1)
    own = builder.lshr(both, builder.shl(builder.and_(offset, word(1)), word(2)))
    return builder.bitcast(builder.and_(own, word(0x0F0F0F0F0F0F0F0F)), integers(8, WINDOW))


add_window = _adder(_load_window, lambda builder, rows: reduce(builder.add, rows))
add_run = _adder(_load_run, _sum_of_halved)


@intrinsic(prefer_literal=True)
def raise_to_maxima(typing: Any, sums: Any, best: Any, width: Any) -> Any:
    """Raise `best` to the maximum of each column of `sums`: contiguous uint16 rows of a constant `width`."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    wide = integers(16, width.literal_value)

    @generator
    def generate(builder: Any, source: Any, target: Any, _: Any) -> None:
        rows, best = (pointer_to(builder, wide, array.data) for array in (source, target))
        top = cgutils.alloca_once_value(builder, builder.load(best, align=2))
        with cgutils.for_range(builder, builder.extract_value(source.shape, 0)) as loop:
            row, so_far = builder.load(builder.gep(rows, [loop.index]), align=2), builder.load(top)
            builder.store(builder.select(builder.icmp_unsigned(">", row, so_far), row, so_far), top)
        builder.store(builder.load(top), best, align=2)

    return types.void(sums, best, width), generate


@intrinsic
def prefetch(typing: Any, array: Any) -> Any:
    """Bring a contiguous array of bytes into the cache, which is quicker in order than on demand."""

    @generator
    def generate(builder: Any, source: Any) -> None:
        size = source.nitems
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(CACHE_LINE)) as (at, _):
            builder.load_atomic(builder.gep(source.data, [at]), "monotonic", 1)  # unlike others, it is kept

    return types.void(array), generate
