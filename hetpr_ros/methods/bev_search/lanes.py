"""The search's inner step: adding rows of bytes with vector instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ROWS = 16
LEVELS = 16  # a field's values are below this, so that the sum of ROWS of them fits a byte


@intrinsic(prefer_literal=True)
def add_rows(
    typing: Any, sums: Any, at: Any, field: Any, start: Any, offsets: Any, first: Any, width: Any
) -> Any:
    """Do `sums[at:][:width] += field[start + offset:][:width]` for ROWS offsets from `offsets[first]`.

    `sums` is uint16 and `field` uint8, both contiguous and indexed as if flat; `width` is a constant.
    Nothing is checked. Numba's own vectoriser would widen every byte before adding it; stating the
    vectors keeps the sum in bytes, and LLVM fits them to the registers of whichever processor it is.
    """
    if not isinstance(width, types.IntegerLiteral):
        return None
    narrow, wide = (ir.VectorType(ir.IntType(bits), width.literal_value) for bits in (8, 16))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def element(array: int, index: Any) -> Any:
            data = context.make_array(signature.args[array])(context, builder, values[array]).data
            return builder.gep(data, [index])

        total = ir.Constant(narrow, None)
        for row in range(ROWS):
            offset = builder.load(element(4, builder.add(values[5], values[5].type(row))))
            source = builder.bitcast(element(2, builder.add(values[3], offset)), narrow.as_pointer())
            total = builder.add(total, builder.load(source, align=1))
        target = builder.bitcast(element(0, values[1]), wide.as_pointer())
        builder.store(builder.add(builder.load(target, align=2), builder.zext(total, wide)), target, align=2)

    return types.void(sums, types.int64, field, types.int64, offsets, types.int64, width), generate


@intrinsic(prefer_literal=True)
def raise_to_maxima(typing: Any, sums: Any, best: Any, width: Any) -> Any:
    """Raise `best` to the maximum of each column of `sums`: contiguous uint16 rows of a constant `width`."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    wide = ir.VectorType(ir.IntType(16), width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, target = (context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 1))
        rows, best = (builder.bitcast(array.data, wide.as_pointer()) for array in (source, target))
        top = cgutils.alloca_once_value(builder, builder.load(best, align=2))
        with cgutils.for_range(builder, builder.extract_value(source.shape, 0)) as loop:
            row, so_far = builder.load(builder.gep(rows, [loop.index]), align=2), builder.load(top)
            builder.store(builder.select(builder.icmp_unsigned(">", row, so_far), row, so_far), top)
        builder.store(builder.load(top), best, align=2)

    return types.void(sums, best, width), generate
