"""How numerical kernels are compiled."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core import event
from numpy.typing import NDArray

from .kernel_cache import KernelCache

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math licence except assuming that values are finite: kernels test for NaN.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS = {"nogil": True, "no_cfunc_wrapper": True, "fastmath": _FAST_MATH, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a function on first use, cache it on disk, and let other threads run beside it."""
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = KernelCache(compiled)
    return cast(Function, compiled)


def leaf_kernel(function: Function) -> Function:
    """Compile a kernel that makes no array. It counts no references, which would cost more than its work."""
    compiled: Any = kernel(function)
    compiled.targetoptions["_nrt"] = False
    return cast(Function, compiled)


def cache_folder(compiled: Any) -> Path | None:
    """Return where a kernel is kept once it is compiled, or None if no folder can be written."""
    return compiled.stats.cache_path


class _CompileNotice(event.Listener):
    """Explains the wait, the first time that one of our kernels is not in the cache."""

    said = False

    def on_start(self, started: Any) -> None:
        kernel = started.data["dispatcher"]
        if not self.said and kernel.py_func.__module__.startswith("hetpr_ros."):
            self.said = True
            kept = "later runs load them from the cache"
            lost = "no folder can keep them for later runs, so set NUMBA_CACHE_DIR to one"
            logging.getLogger(__name__).info("compiling kernels; %s", kept if cache_folder(kernel) else lost)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
