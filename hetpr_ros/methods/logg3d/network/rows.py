"""Rows of features before and after a convolution: rounding them to 16 bits, and finishing their sums.

No layer's width is a multiple of a vector's, and Numba would spend most of its time on the remainders. Here
the last vector of a row overlaps the one before.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch.nn import functional

from ....support.intrinsics import INT, generator, integers, pointer_to, shuffled, spread
from ....support.kernels import Array, kernel

LANES = 8  # in a vector; a row must be longer than that
# A rounded row is at most this long. No entry then overflows 16 bits, and no product of two rows 32 bits.
LENGTH = 32_700
FLOATS = ir.VectorType(ir.FloatType(), LANES)


class Rounded(NamedTuple):
    """Rows, or the columns of matrices, as 16-bit integers. Each int32 holds two successive ones."""

    values: Array
    scales: Array  # by which each row or column is multiplied back


@kernel
def round_rows(rows: Array) -> Rounded:
    count, depth = rows.shape
    values, scales = np.empty((count, depth + depth % 2), np.int16), np.empty(count, np.float32)
    for first in range(0, count, 32):  # few enough to stay in the cache, and enough to hide the roots
        some = range(first, min(first + 32, count))
        for i in some:
            scales[i] = np.sqrt(_squares(rows[i]) + np.float32(1e-30)) / np.float32(LENGTH)
        for i in some:
            values[i, -1] = 0
            _round(rows[i], values[i], np.float32(1) / scales[i])
    return Rounded(values.view(np.int32), scales)


def round_columns(matrices: Array) -> Rounded:
    """Round a column at one scale in all matrices, and return them `padded`."""
    count, depth, width = matrices.shape
    scales = np.linalg.norm(matrices, axis=1).max(axis=0).clip(1e-15) / np.float32(LENGTH)
    values = np.pad(np.rint(matrices / scales).astype(np.int16), [(0, 0), (0, depth % 2), (0, 0)])
    paired = values.reshape(count, -1, 2, width).transpose(0, 1, 3, 2).copy()
    return Rounded(padded(paired.view(np.int32)[..., 0]), scales)


def padded(matrices: Array) -> Array:
    """Return a copy whose rows are whole vectors, aligned as PyTorch aligns them."""
    return functional.pad(torch.from_numpy(matrices), (0, -matrices.shape[2] % LANES)).contiguous().numpy()


@contextmanager
def _along(builder: Any, row: Any) -> Iterator[Callable[..., Any]]:
    """Loop over a row's vectors. Yield what gives a pointer to the same vector of any array."""
    width = row.nitems
    last = builder.sub(width, width.type(LANES))
    with cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES)) as (column, _):
        at = builder.select(builder.icmp_signed("<", column, last), column, last)
        yield lambda array, kind=FLOATS: pointer_to(builder, kind, array.data, at)


@intrinsic
def _squares(typing: Any, row: Any) -> Any:
    """Return a row's sum of squares, with a few counted twice."""

    @generator
    def generate(builder: Any, row: Any) -> Any:
        total = cgutils.alloca_once_value(builder, FLOATS(None))
        with _along(builder, row) as pointer:
            part = builder.load(pointer(row), align=4)
            builder.store(builder.fadd(builder.load(total), builder.fmul(part, part)), total)
        lanes = builder.load(total)
        for step in (4, 2, 1):
            others = shuffled(builder, lanes, [i ^ step for i in range(LANES)])
            lanes = builder.fadd(lanes, others)
        return builder.extract_element(lanes, INT(0))

    return types.float32(row), generate


@intrinsic
def _round(typing: Any, row: Any, out: Any, factor: Any) -> Any:
    @generator
    def generate(builder: Any, row: Any, out: Any, factor: Any) -> None:
        rint = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(FLOATS, [FLOATS]), f"llvm.rint.v{LANES}f32"
        )
        with _along(builder, row) as pointer:
            scaled = builder.fmul(builder.load(pointer(row), align=4), spread(builder, factor, LANES))
            whole = builder.fptosi(builder.call(rint, [scaled]), integers(16, LANES))
            builder.store(whole, pointer(out, whole.type), align=2)

    return types.void(row, out, types.float32), generate


@intrinsic
def finish_row(typing: Any, out: Any, sums: Any, scales: Any, shift: Any, added: Any, floor: Any) -> Any:
    """Set `out` to `sums * scales + shift + added`, raised to `floor`."""

    @generator
    def generate(builder: Any, out: Any, *arguments: Any) -> None:
        least = spread(builder, arguments[-1], LANES)
        with _along(builder, out) as pointer:
            total, scale, *terms = (builder.load(pointer(array), align=4) for array in arguments[:-1])
            value = builder.fadd(builder.fmul(total, scale), builder.fadd(*terms))
            raised = builder.select(builder.fcmp_ordered("<", value, least), least, value)
            builder.store(raised, pointer(out), align=4)

    return types.void(out, sums, scales, shift, added, types.float32), generate
