"""Numba's disk cache, keyed by everything that is compiled into a kernel.

Numba watches only a kernel's own file, although it freezes constants and callees from others into it.
"""

import hashlib
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic


class KernelCache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> tuple:
        parts = repr(list(_ingredients(self._py_func, (), self._py_func.__module__.partition(".")[0], set())))
        return *super()._index_key(signature, codegen), hashlib.sha256(parts.encode()).hexdigest()


def _ingredients(value: Any, names: tuple[str, ...], package: str, seen: set[int]) -> Iterator[Any]:
    """Yield the code and the constants of `package` that a value stands for. `names` are its user's."""
    if isinstance(value, Dispatcher | _Intrinsic):
        value = value.__wrapped__
    parts: list[Any] = []
    if isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, int | float | str | bytes | np.generic):
        yield value
    elif isinstance(value, tuple):
        parts = list(value)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        parts = list(value.co_consts)
    elif isinstance(value, ModuleType) and value.__name__.startswith(package):
        parts = [vars(value)[name] for name in names if not isinstance(vars(value).get(name, np), ModuleType)]
    elif isinstance(value, FunctionType) and value.__module__.startswith(package) and id(value) not in seen:
        seen.add(id(value))
        names = tuple(_names(value.__code__))
        parts = [value.__code__, value.__defaults__, *map(value.__globals__.get, names)]
        parts += [cell.cell_contents for cell in value.__closure__ or ()]
    for part in parts:
        yield from _ingredients(part, names, package, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
