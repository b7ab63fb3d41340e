"""What `hetpr info` says of a map."""

from collections.abc import Iterator

import numpy as np

from ..maps.map import Map
from ..settings import Settings
from ..support.kernels import Array


def describe_map(lidar_map: Map) -> Iterator[str]:
    yield f"map, format {lidar_map.reader.version}, {lidar_map.path.stat().st_size / 1e6:.1f} MB"
    origin = f"a drive of {lidar_map.along[-1]:.0f} m" if lidar_map.header["aggregate"] else "one cloud"
    yield f"{len(lidar_map)} places from {origin}"
    yield extent(lidar_map.positions)
    tilt = np.degrees(np.arccos(lidar_map.up[2].clip(-1, 1)))
    yield f"z axis {tilt:.0f} degrees from up; {'indoor' if lidar_map.scale < 1 else 'outdoor'} scale"
    defaults, settings = Settings().flat(), lidar_map.settings.flat()
    changed = [f"{name} {value}" for name, value in settings.items() if value != defaults.get(name)]
    yield f"built with {', '.join(changed) or 'default settings'}"


def extent(positions: Array) -> str:
    spans = zip("xyz", positions.min(axis=0), positions.max(axis=0), strict=True)
    return ", ".join(f"{axis} {low:.1f} to {high:.1f}" for axis, low, high in spans)
