"""Counting set bits along a row of bytes with vector instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 64


@intrinsic
def count_bits(typing: Any, counts: Any, at: Any, source: Any, start: Any, bit: Any) -> Any:
    """Do `counts[at:][:LANES] += source[start:][:LANES] >> bit & 1` on flat uint8 arrays, unchecked.

    Numba's own vectoriser would widen every byte first, which is five times slower.
    """
    row = ir.VectorType(ir.IntType(8), LANES)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def pointer(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, values[array]).data
            return builder.bitcast(builder.gep(data, [values[array + 1]]), row.as_pointer())

        first = builder.insert_element(ir.Constant(row, None), values[4], ir.IntType(32)(0))
        shift = builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))
        bits = builder.and_(builder.lshr(builder.load(pointer(2), align=1), shift), ir.Constant(row, 1))
        builder.store(builder.add(builder.load(pointer(0), align=1), bits), pointer(0), align=1)

    return types.void(counts, types.int64, source, types.int64, types.uint8), generate
