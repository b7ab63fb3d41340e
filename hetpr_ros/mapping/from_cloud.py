"""Building a map from one big cloud, or from tiles of one."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from pathlib import Path

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..geometry.voxels import downsample
from ..maps.map import NO_STAMP, Map
from ..scans.records import FURTHEST
from ..scans.windows import Spacing
from ..settings import PLACE_SPACING, Settings
from ..support.kernels import Array
from ..support.progress import progress
from .standpoints import Terrain
from .writing import WIDEST, check_drive, check_size, fused_voxel, new_map

log = logging.getLogger(__name__)

CUBE = 32.0  # metres; each cube of the cloud is one patch
CHUNK = 2_000_000  # points sorted into cubes at a time
MOST_CUBES = 500_000
STRAY_SHARE = 1e-3  # of the cubes' voxels, which may lie too far out and be dropped
Cube = tuple[int, ...]


def build_map_from_cloud(
    clouds: Array | Iterable[Array],
    path: str | Path,
    settings: Settings | None = None,
    poses: Trajectory | None = None,
    spacing: float = PLACE_SPACING,
    *,
    overwrite: bool = False,
) -> Map:
    """Write a map from points in the map frame, given as one array or as tiles, and return it.

    Places follow `poses`, the path of the sensor that made the cloud. Without one, they cover all
    ground that a robot could stand on.
    """
    settings, picker = settings or Settings(), Spacing(spacing)
    if poses:
        check_drive(poses, len(poses.rows), spacing)
    with new_map(Path(path), settings, overwrite=overwrite) as draft:
        cubes = _fuse([clouds] if isinstance(clouds, np.ndarray) else clouds, fused_voxel(settings))
        if not cubes:
            raise HetprError("the cloud has no valid points; check the file")
        _drop_strays(cubes)
        patches = [(_centre(cube), cubes[cube]) for cube in sorted(cubes)]
        for origin, points in patches:
            draft.add_patch(origin, points)
        if poses:
            route = poses.rows[:, :3]
            _check_inside(poses, cubes)
            stamps = poses.stamps_ns[[picker.due(position) for position in route]]
            places = poses.at(stamps)
        else:
            terrain = Terrain(progress(patches, "finding the ground"))
            draft.header["up"] = terrain.up.tolist()
            places = terrain.standpoints(spacing)
            route, stamps = places[:, :3, 3], np.full(len(places), NO_STAMP)
        draft.header.update(aggregate=0, livox=False, counted=False)
        draft.close(stamps, places, np.zeros(len(places)), route)
    return Map(path)


def _fuse(clouds: Iterable[Array], voxel: float) -> dict[Cube, Array]:
    """Return each cube's voxels, as x, y and z from its centre and a count of points."""
    cubes: dict[Cube, Array] = defaultdict(lambda: np.empty((0, 4), np.float32))
    for cloud in clouds:
        if cloud.ndim != 2 or cloud.shape[1] not in (3, 4):
            raise HetprError(f"points have shape {cloud.shape}; give one row of x, y, z[, intensity] each")
        for start in range(0, len(cloud), CHUNK):
            xyz = cloud[start : start + CHUNK, :3]
            xyz = xyz[(np.abs(xyz) < FURTHEST).all(axis=1)]
            indices = np.floor(xyz / CUBE).astype(np.int32)
            order = np.lexsort(indices.T)
            edges = np.flatnonzero(np.diff(indices[order], axis=0).any(axis=1)) + 1
            _check_cubes(len(edges))
            for rows in np.split(order, edges) if len(order) else []:
                cube = tuple(indices[rows[0]].tolist())
                points = np.ones((len(rows), 4), np.float32)
                points[:, :3] = xyz[rows] - _centre(cube)
                cubes[cube] = downsample(np.concatenate([cubes[cube], points]), voxel, total=True)
            _check_cubes(len(cubes))
    return dict(cubes)


def _check_cubes(count: int) -> None:
    if count > MOST_CUBES:
        raise HetprError(
            f"the cloud is spread over more than {MOST_CUBES:,} cubes of {CUBE:g} m, which is the limit; "
            "give its points in metres, or make a map of each district"
        )


def _drop_strays(cubes: dict[Cube, Array]) -> None:
    """Remove the odd point that lies far from all the rest. Refuse a cloud that is too wide in earnest."""
    centres = np.array([_centre(cube) for cube in cubes])
    voxels = np.array([len(points) for points in cubes.values()])
    far = np.abs(centres - centres[voxels.argmax()]).max(axis=1) > WIDEST / 2
    if 0 < voxels[far].sum() <= STRAY_SHARE * voxels.sum():
        log.warning("left out %d stray points, over %g km from the rest", voxels[far].sum(), WIDEST / 2e3)
        for cube in list(compress(cubes, far)):
            del cubes[cube]
        centres = centres[~far]
    check_size(0, np.ptp(centres, axis=0).max())


def _centre(cube: Cube) -> Array:
    return (np.array(cube) + 0.5) * CUBE


def _check_inside(poses: Trajectory, cubes: dict[Cube, Array]) -> None:
    columns = {cube[:2] for cube in cubes}
    visited = np.floor(poses.rows[:, :2] / CUBE).astype(int).tolist()
    near = [any((x + i, y + j) in columns for i in (-1, 0, 1) for j in (-1, 0, 1)) for x, y in visited]
    if np.mean(near) < 0.5:
        raise HetprError(
            f"the poses of {poses.name} lie mostly outside the cloud; give poses in its frame, or none"
        )
