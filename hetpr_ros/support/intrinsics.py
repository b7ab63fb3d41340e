"""Helpers for the inner steps that are written in LLVM's vectors, where Numba's vectoriser falls short."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

INT = ir.IntType(32)


def integers(bits: int, lanes: int) -> Any:
    """Return the type of a vector of integers."""
    return ir.VectorType(ir.IntType(bits), lanes)


def shuffled(builder: Any, first: Any, order: list[int], second: Any = None) -> Any:
    """Return the lanes of `first`, followed by those of `second`, in the given order."""
    return builder.shuffle_vector(first, first if second is None else second, integers(32, len(order))(order))


def spread(builder: Any, value: Any, lanes: int) -> Any:
    """Return a vector that holds one value in every lane."""
    lane = builder.insert_element(ir.VectorType(value.type, lanes)(ir.Undefined), value, INT(0))
    return shuffled(builder, lane, [0] * lanes)


def pointer_to(builder: Any, kind: Any, start: Any, *offsets: Any) -> Any:
    """Return a pointer to a `kind` that lies some items after `start`. Nothing is checked."""
    for offset in offsets:
        start = builder.gep(start, [offset])
    return builder.bitcast(start, kind.as_pointer())


def generator(body: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `body(builder, *arguments)` into the code generator that Numba's `intrinsic` expects.

    An array arrives with its `data`, `shape` and `nitems`, and a tuple as a list of its members.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def opened(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                return list(map(opened, kind, cgutils.unpack_tuple(builder, value)))
            return (
                context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
            )

        return body(builder, *map(opened, signature.args, values))

    return generate
