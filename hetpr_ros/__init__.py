"""Tells a robot where it is in a LiDAR map, even one made with another kind of LiDAR.

The public names load on first use, so that `hetpr --help` does not wait for NumPy and Numba.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Bag": "sources.bags",
    "HetprError": "errors",
    "Map": "maps.place_map",
    "Motions": "sources.motions",
    "Recognition": "recognizer",
    "Recognizer": "recognizer",
    "Region": "clouds.region",
    "Scan": "clouds.scan",
    "Settings": "settings",
    "Trajectory": "clouds.trajectory",
    "build_map": "maps.from_drive",
    "build_map_from_cloud": "maps.from_cloud",
    "extend_map": "extension",
    "open_scans": "sources.recordings",
    "read_cloud": "sources.cloud_files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
