"""The search's inner step: adding rows of bytes with vector instructions."""

from typing import Any

from llvmlite import ir
from numba import types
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
