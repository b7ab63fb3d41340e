"""How numerical kernels are compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.core import event
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Every fast-math licence except assuming that values are finite: kernels test for NaN.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}


def kernel(function: Function) -> Function:
    """Compile a function on first use, cache it on disk, and let other threads run beside it."""
    return cast(
        Function, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    )


class _CompileNotice(event.Listener):
    """Explains the wait, the first time that one of our kernels is not in the cache."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.said = True
            logging.getLogger(__name__).info("compiling kernels; later runs load them from the cache")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
