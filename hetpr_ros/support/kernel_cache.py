"""Compiled kernels on disk, named by everything that is compiled into them.

Numba's own cache would not do. It misses changes to constants and callees in other files, ignores a folder
that it may read but not write, and keeps an index that two processes can corrupt.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.runtime import rtsys

from .files import atomic_write


class KernelCache(NullCache):
    """One file for each version of a kernel's code, signature and processor."""

    def __init__(self, function: Any) -> None:
        self._function, self._package = function, function.__module__.partition(".")[0]
        self._name = f"{function.__module__}.{function.__qualname__}.{sys.implementation.cache_tag}"

    @cached_property
    def _folders(self) -> list[Path]:
        """Where the kernel is looked for: beside its source, then in the user's cache."""
        if numba.config.CACHE_DIR:
            return [Path(numba.config.CACHE_DIR) / self._package]
        folders = [Path(self._function.py_func.__code__.co_filename).with_name("__pycache__")]
        with suppress(RuntimeError):  # a container's user may have no home
            folders.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / self._package)
        return folders

    @cached_property
    def cache_path(self) -> Path | None:
        """The first of the folders that can be written."""
        for folder in self._folders:
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                if os.access(folder, os.W_OK):
                    return folder
        return None

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in self._folders:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                saved = pickle.loads((folder / self._file_name(signature, context)).read_bytes())
                rtsys.initialize(context)  # the rest of the compiler is slow to load, and not needed
                return CompileResult._rebuild(context, *saved)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals or not (folder := self.cache_path):
            return
        *saved, environments = compiled._reduce()
        # Those of Numba's helpers are empty, and would make a later start import them and SciPy.
        needed = [
            own for own in environments if own.consts or not own.globals["__name__"].startswith("numba.")
        ]
        with suppress(OSError):  # a full disk only makes the next start slow
            for old in folder.glob(f"{self._name}-*"):
                if not old.name.startswith(self._version):
                    old.unlink(missing_ok=True)
            with atomic_write(folder / self._file_name(signature, compiled.target_context)) as file:
                file.write(serialize.dumps((*saved, needed)))

    @cached_property
    def _version(self) -> str:
        return f"{self._name}-{_digest(list(_ingredients(self._function, (), self._package, set())))}"

    def _file_name(self, signature: Any, context: Any) -> str:
        target = numba.__version__, numba.config.BOUNDSCHECK, context.codegen().magic_tuple()
        return f"{self._version}-{_digest([list(map(str, signature)), target])}.nbc"


def _digest(parts: list[Any]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _source(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def _ingredients(value: Any, names: tuple[str, ...], package: str, seen: set[int]) -> Iterator[Any]:
    """Yield the code and the constants of `package` that a value stands for. `names` are its user's."""
    if isinstance(value, Dispatcher):
        options = sorted(value.targetoptions.items())
        yield {name: sorted(own) if isinstance(own, set) else own for name, own in options}
    if isinstance(value, _Intrinsic):  # it may use any object of its file, LLVM's types among them
        yield _source(value.__wrapped__.__code__.co_filename)
    if isinstance(value, Dispatcher | _Intrinsic):
        value = value.__wrapped__
    parts: list[Any] = []
    if isinstance(value, np.ndarray):
        yield value.dtype.descr, value.shape, value.tobytes()
    elif isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype):
        yield value
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        parts = list(value)
    elif isinstance(value, type):
        yield value.__module__, value.__name__, getattr(value, "_fields", None)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames[: value.co_argcount]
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
