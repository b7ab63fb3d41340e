"""What the commands say of a map."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..maps.map import Map
from ..settings import Settings
from ..support.kernels import Array


def describe_map(lidar_map: Map) -> Iterator[str]:
    yield f"map, format {lidar_map.reader.version}, {lidar_map.path.stat().st_size / 1e6:.1f} MB"
    drives, origin = lidar_map.drives, "one cloud"
    if drives:
        routes = np.split(lidar_map.route, np.cumsum([drive["scans"] for drive in drives[:-1]], dtype=int))
        metres = sum(np.linalg.norm(np.diff(route, axis=0), axis=1).sum() for route in routes)
        origin = f"{f'{len(drives)} drives' if len(drives) > 1 else 'a drive'} of {metres:.0f} m"
    yield f"{len(lidar_map)} places from {origin}"
    yield extent(lidar_map.positions)
    yield f"z axis {np.degrees(np.arccos(lidar_map.up[2].clip(-1, 1))):.0f} degrees from up"
    defaults, settings = Settings().flat(), lidar_map.settings.flat()
    changed = [f"{name} {value}" for name, value in settings.items() if value != defaults[name]]
    yield f"built with {', '.join(changed) or 'default settings'}"
    if drives:
        weak = lidar_map.header.get("weak", [])
        yield f"loops closed: {len(lidar_map.layout.loops)}; weak stretches: {len(weak)}"
    for number, drive in enumerate(drives, 1):
        yield f"drive {number}: {drive['scans']} scans; {self_check(drive)}"


def written(lidar_map: Map, how: str = "") -> str:
    """Return what a command says of the map that it has written."""
    line = (
        f"wrote {lidar_map.path}: {len(lidar_map)} places{how}, {lidar_map.path.stat().st_size / 1e6:.1f} MB"
    )
    return f"{line}\n{self_check(lidar_map.drives[-1])}" if lidar_map.drives else line


def self_check(drive: dict[str, Any]) -> str:
    if "fault" not in drive:
        return "no self-check"
    figures = [f"{drive['conflict']:.0%} conflict between consecutive scans"] if "conflict" in drive else []
    if "seam" in drive:
        figures.append(f"seam at revisits {drive['seam']:.2f} m, at most {drive['widest_seam']:.2f} m")
    figures.append(f"{drive['found']} of {drive['asked']} own scans found")
    verdict = f"FAILED ({drive['fault']})" if drive["fault"] else "passed"
    return f"self-check {verdict}: {', '.join(figures)}"


def extent(positions: Array) -> str:
    spans = zip("xyz", positions.min(axis=0), positions.max(axis=0), strict=True)
    return ", ".join(f"{axis} {low:.1f} to {high:.1f}" for axis, low, high in spans)
