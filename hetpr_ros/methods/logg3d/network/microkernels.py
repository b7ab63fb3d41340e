"""Sparse convolution on a CPU: gathering, multiplying and scattering in one pass, in vector registers.

The operands are float32, or both `Rounded`. x86 multiplies twice as many 16-bit integers at a time.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ....support.intrinsics import generator, integers, pointer_to, shuffled, spread
from ....support.kernels import Array, kernel
from .rows import FLOATS, LANES, finish_row

WIDE_ROWS = 3
TALL_ROWS = 4
INTS = integers(32, LANES)
SHORTS = integers(16, 2 * LANES)


def _multiply_add(builder: Any, total: Any, a: Any, b: Any) -> Any:
    if total.type == FLOATS:
        return builder.fadd(total, builder.fmul(a, b, flags=("contract",)), flags=("contract",))
    wide = integers(32, 2 * LANES)
    products = builder.mul(*(builder.sext(builder.bitcast(vector, SHORTS), wide) for vector in (a, b)))
    halves = (shuffled(builder, products, list(range(first, 2 * LANES, 2))) for first in (0, 1))
    return builder.add(total, builder.add(*halves))


def _microkernel(rows: int, vectors: int) -> Any:
    """Make a function that adds `features[sources[i]] @ matrices[k]` to `out[targets[i]]`, for `rows` values
    of i from `first`, and `vectors` vectors of columns from `column`.

    `out` starts at row `origin` of the targets. Pairs past `last` repeat that one: the output is loaded
    before any of it is stored, so they merely write it twice.
    """

    @generator
    def generate(builder: Any, given: Any, matrices: Any, out: Any, pairs: list, where: list) -> None:
        features, *row_scales = given if isinstance(given, list) else [given]
        k, first, last, column, origin = where
        _, depth, width = cgutils.unpack_tuple(builder, matrices.shape)
        kind = INTS if row_scales else FLOATS

        def ahead(start: Any, step: int, limit: Any) -> Any:
            index = builder.add(start, start.type(step))
            return builder.select(builder.icmp_signed("<", index, limit), index, limit)

        def row_of(start: Any, index: Any, length: Any) -> Any:
            return builder.gep(start, [builder.mul(index, length)])

        def item(start: Any, index: Any) -> Any:
            return builder.load(builder.gep(start, [index]))

        def vectors_of(start: Any, index: Any, kind: Any) -> list[Any]:
            at = pointer_to(builder, kind, row_of(start, index, width), column)
            return [cgutils.gep(builder, at, v) for v in range(vectors)]

        sources, targets = ([item(own.data, ahead(first, r, last)) for r in range(rows)] for own in pairs)
        inputs = [row_of(features.data, source, depth) for source in sources]
        matrix = row_of(matrices.data, k, builder.mul(depth, width))
        sums = [[cgutils.alloca_once_value(builder, kind(None)) for _ in range(vectors)] for _ in sources]
        with cgutils.for_range(builder, depth) as loop:
            line = [builder.load(at, align=4) for at in vectors_of(matrix, loop.index, kind)]
            for row, totals in zip(inputs, sums, strict=True):
                value = spread(builder, item(row, loop.index), LANES)
                for total, weights in zip(totals, line, strict=True):
                    builder.store(_multiply_add(builder, builder.load(total), value, weights), total)

        results = []
        for source, target, totals in zip(sources, targets, sums, strict=True):
            for total, home in zip(
                totals, vectors_of(out.data, builder.sub(target, origin), FLOATS), strict=True
            ):
                before, added = builder.load(home, align=4), builder.load(total)
                if row_scales:
                    scale = spread(builder, item(row_scales[0].data, source), LANES)
                    results.append(
                        (_multiply_add(builder, before, builder.sitofp(added, FLOATS), scale), home)
                    )
                else:
                    results.append((builder.fadd(before, added), home))
        for result, home in results:
            builder.store(result, home, align=4)

    def add(typing: Any, features: Any, matrices: Any, out: Any, pairs: Any, where: Any) -> Any:
        return types.void(features, matrices, out, pairs, where), generate

    return intrinsic(add)


# Their sums and operands fit the sixteen registers of AVX2.
_add_wide = _microkernel(WIDE_ROWS, 3)
_add_tall = _microkernel(TALL_ROWS, 2)


@kernel
def convolve_blocks(operands: tuple, pairs: tuple, finish: tuple, out: Array, blocks: Array) -> None:
    """Fill some blocks of `out`, each while it is in the cache. All arrays must be contiguous.

    The sums are scaled, shifted, added to the shortcut, or to its only row, and raised to `floor`.
    """
    (features, matrices), (sources, targets, starts, edges) = operands, pairs
    (scales, shift, shortcut, floor), rows, width = finish, (sources, targets), matrices.shape[2]
    scratch = np.zeros(np.diff(edges).max() * width + LANES, np.float32)
    scratch = scratch[-np.int64(scratch.ctypes.data) // 4 % LANES :]  # aligned, and zero between blocks
    for block in blocks:
        origin = edges[block]
        for k in range(len(starts)):
            first, end = starts[k, block], starts[k, block + 1]
            column, left = 0, width // LANES
            while left > 0:
                if left == 3 or left > 4:
                    for i in range(first, end, WIDE_ROWS):
                        _add_wide(features, matrices, scratch, rows, (k, i, end - 1, column, origin))
                    column, left = column + 3 * LANES, left - 3
                else:
                    for i in range(first, end, TALL_ROWS):
                        _add_tall(features, matrices, scratch, rows, (k, i, end - 1, column, origin))
                    column, left = column + 2 * LANES, left - 2
        for row in range(origin, edges[block + 1]):
            added = shortcut[min(row, len(shortcut) - 1)]
            finish_row(out[row], scratch[(row - origin) * width :], scales, shift, added, floor)
        scratch[: (edges[block + 1] - origin) * width] = 0
