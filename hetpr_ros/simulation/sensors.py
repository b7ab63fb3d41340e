"""Scan patterns and point layouts: HeLiPR's four LiDARs, a Mid-360 and a hemispherical one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ..sources.bags.messages import LIVOX_POINT
from ..support.kernels import Array

SWEEP_NS = 100_000_000


@dataclass(frozen=True)
class Sensor:
    name: str
    max_range: float
    layout: np.dtype
    time_field: str
    beam_field: str
    pattern: Callable[[int], Array]  # a frame's unit directions, as firings x beams x 3
    keeps_misses: bool = False  # as zeros

    @property
    def livox(self) -> bool:
        return self.layout == LIVOX_POINT


def _directions(azimuth: Array, elevation: Array) -> Array:
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth), np.radians(elevation))
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)], axis=-1)


@cache
def _grid(width: float, firings: int, height: float, beams: int) -> Array:
    azimuth = np.linspace(width / 2, -width / 2, firings, endpoint=False)
    return _directions(azimuth[:, None], np.linspace(-height / 2, height / 2, beams))


def _raster(width: float, firings: int, height: float, beams: int, frame: int) -> Array:
    return _grid(width, firings, height, beams)


def _rosette(frame: int) -> Array:
    """Return the path of six beams through two counter-rotating prisms, which never repeats."""
    seconds = (frame + np.arange(4000) / 4000) * SWEEP_NS / 1e9
    swing = (np.exp(2j * np.pi * 121.57 * seconds) + np.exp(-2j * np.pi * 77.73 * seconds))[:, None] / 2
    return _directions(35.2 * swing.real, 37.6 * swing.imag + np.linspace(-1, 1, 6))


def _weave(frame: int) -> Array:
    """Return a Mid-360's four beams, which circle while they nod between -7° and 52°."""
    seconds = (frame + np.arange(5000)[:, None] / 5000) * SWEEP_NS / 1e9
    nod = np.sin(2 * np.pi * 181.3 * seconds)
    return _directions(360 * 10.37 * seconds + 0.7 * np.arange(4), 22.5 + 26.5 * nod + np.linspace(-3, 3, 4))


def _dome(frame: int) -> Array:
    """Return one beam that swings from horizon to horizon through the zenith, on a slowly turning head."""
    seconds = (frame + np.arange(6400)[:, None] / 6400) * SWEEP_NS / 1e9
    return _directions(360 * 5.55 * seconds, 180 * (216.1 * seconds % 1))


def _layout(step: int, **fields: tuple[str, int]) -> np.dtype:
    return np.dtype(
        {
            "names": ["x", "y", "z", *fields],
            "formats": ["<f4"] * 3 + [kind for kind, _ in fields.values()],
            "offsets": [0, 4, 8, *(offset for _, offset in fields.values())],
            "itemsize": step,
        }
    )


_OUSTER = _layout(
    32, intensity=("<f4", 16), t=("<u4", 20), reflectivity=("<u2", 24), ring=("<u2", 26), ambient=("<u2", 28)
)
_VELODYNE = _layout(32, intensity=("<f4", 16), ring=("<u2", 20), time=("<f4", 24))
_AEVA = _layout(
    48,
    intensity=("<f4", 16),
    reflectivity=("<f4", 20),
    velocity=("<f4", 24),
    time_offset_ns=("<i4", 28),
    line_index=("u1", 32),
)

SENSORS = {
    sensor.name: sensor
    for sensor in (
        Sensor(
            "ouster", 200, _OUSTER, "t", "ring", partial(_raster, 360, 1024, 22.5, 128), keeps_misses=True
        ),
        Sensor("velodyne", 100, _VELODYNE, "time", "ring", partial(_raster, 360, 1800, 30, 16)),
        Sensor("avia", 450, LIVOX_POINT, "offset_time", "line", _rosette, keeps_misses=True),
        Sensor("aeva", 150, _AEVA, "time_offset_ns", "line_index", partial(_raster, 120, 1200, 19.2, 64)),
        Sensor("mid360", 70, LIVOX_POINT, "offset_time", "line", _weave, keeps_misses=True),
        Sensor("hemisphere", 30, _VELODYNE, "time", "ring", _dome),
    )
}
