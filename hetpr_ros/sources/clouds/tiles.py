"""Telling the pieces of one map, which share a frame, from scans, which each have their sensor's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...geometry.trajectory import Trajectory
from ...geometry.transforms import inverse
from ...support.kernels import Array
from ..hints import Hints
from .cloud_files import cloud_files, is_bare, read_pieces
from .scan_names import scan_folder

Item = TypeVar("Item")

SAMPLED = 8  # files that are looked into
SCAN_REACH = 30.0  # metres to the side of its origin within which a scan has points
LEAST_SPREAD = 1.0  # metres by which the centres of scans differ anyway
SCAN_BYTES = 100_000_000  # more than any one scan takes
LIO_SAM_POSES = "transformations.pcd"
_TRAJECTORIES = ("trajectory.pcd", LIO_SAM_POSES)  # it saves its poses as clouds
_AUTOWARE = ("pointcloud_map.pcd", "pointcloud_map")  # the cloud in its map folder, or a folder of tiles


def find_tiles(path: Path, hints: Hints) -> list[Path]:
    """Return the files of a cloud in the map's frame, or nothing if `path` is, or may be, anything else."""
    files = cloud_files(path)
    if not path.is_dir():
        return files
    named = [path, *(path / name for name in _AUTOWARE)] if hints.clouds != "scans" else []
    for found in (cloud_files(own) for own in named if own.name in _AUTOWARE and own.is_dir()):
        if found:
            return found
    files = [file for file in files if file.name not in _TRAJECTORIES]
    if hints.clouds:
        return files or cloud_files(scan_folder(path) or path) if hints.clouds == "tiles" else []
    if scan_folder(path):
        return []
    files = [file for file in files if not is_bare(file)]
    unordered = len(files) <= SAMPLED and not any(map(str.isdecimal, "".join(file.stem for file in files)))
    return files if len(files) < 2 or unordered or _share_a_frame(sampled(files)) else []


def sampled(items: Sequence[Item]) -> list[Item]:
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, SAMPLED).astype(int))]


def centre_of(points: Array) -> Array | None:
    return np.median(points[:, :3], axis=0) if len(points) else None


def follow_the_poses(centres: Mapping[int, Array | None], poses: Trajectory) -> bool:
    """Return whether clouds, by their stamps, stay with the sensor only once their poses are undone."""
    known = {stamp: centre for stamp, centre in centres.items() if centre is not None and poses.covers(stamp)}
    if len(known) < 3:
        return False
    undone = [(inverse(poses.at(stamp)) @ [*centre, 1])[:3] for stamp, centre in known.items()]
    return wander(known.values(), lambda: _spread(undone))


def wander(centres: Iterable[Array | None], explained: Callable[[], float]) -> bool:
    """Return whether the centres of clouds are spread much further than some metres explain."""
    spread = _spread([centre for centre in centres if centre is not None])
    return spread > LEAST_SPREAD and spread > 2 * explained()


def _spread(spots: list[Array]) -> float:
    return float(np.linalg.norm(np.std(spots, axis=0))) if spots else 0.0


def _share_a_frame(files: list[Path]) -> bool:
    """Scans all lie around the origin, and so on top of one another."""
    if any(file.stat().st_size > SCAN_BYTES for file in files):
        return True
    boxes, distant = [], 0
    for points in filter(len, (next(read_pieces(file), np.empty(0)) for file in files)):
        boxes.append((points[:, :2].min(axis=0), points[:, :2].max(axis=0)))
        distant += np.linalg.norm(points[:, :2], axis=1).min() > SCAN_REACH
    apart = [
        (np.minimum(high, top) - np.maximum(low, bottom) < 0.1 * np.minimum(high - low, top - bottom)).any()
        for (low, high), (bottom, top) in combinations(boxes, 2)
    ]
    return 2 * distant > len(boxes) or 2 * sum(apart) > len(apart)
