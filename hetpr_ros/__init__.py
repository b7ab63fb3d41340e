"""Tells a robot where it is in a LiDAR map, even one made with another kind of LiDAR.

The public names load on first use, so that `hetpr --help` does not wait for NumPy and Numba. Type checkers
and editors read them from `api`.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        # Importing a part of the package asks for it here first, which must not load all the others.
        if find_spec(f"{__name__}.{name}") or not hasattr(api := import_module(f"{__name__}.api"), name):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(api, name)

    def __dir__() -> list[str]:
        return sorted(__getattr__("__all__"))
