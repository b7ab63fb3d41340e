"""Building a map from one big cloud, or from tiles of one."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import compress, pairwise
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
from .writing import WIDEST, Draft, check_drive, check_size, fused_voxel, new_map

log = logging.getLogger(__name__)

CUBE = 32.0  # metres; each cube of the cloud is one patch
CHUNK = 1_000_000  # points sorted into cubes at a time
MOST_CUBES = 500_000
STRAY_SHARE = 1e-3  # of the cubes' voxels, which may lie too far out and be dropped
MANY_CUBES = 1000  # a cloud in metres that fills as many has more than LEAST_VOXELS in a usual one
LEAST_VOXELS = 100
MANY_POINTS = 1000  # as many span more than LEAST_WIDTH metres
LEAST_WIDTH = 0.3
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
        _drop_strays(cubes)
        _check_unit(cubes)
        if poses:
            _check_inside(poses, cubes)
        patches = progress(_stored(cubes, draft), "storing the cloud", len(cubes))
        if poses:
            deque(patches, 0)
            route = poses.rows[:, :3]
            stamps = poses.stamps_ns[[picker.due(position) for position in route]]
            places = poses.at(stamps)
        else:
            draft.header["up"], places = _up_and_places(Terrain(patches), spacing)
            route, stamps = places[:, :3, 3], np.full(len(places), NO_STAMP)
        draft.header.update(aggregate=0, livox=False, counted=False)
        draft.close(stamps, places, np.zeros(len(places)), route)
    return Map(path)


def _stored(cubes: dict[Cube, Array], draft: Draft) -> Iterator[tuple[Array, Array]]:
    """Move the cubes into the map one by one, yielding each one's origin and points."""
    for cube in sorted(cubes):
        draft.add_patch(*(patch := (_centre(cube), cubes.pop(cube))))
        yield patch


def _up_and_places(terrain: Terrain, spacing: float) -> tuple[list[float], Array]:
    return terrain.up.tolist(), terrain.standpoints(spacing)


def _fuse(clouds: Iterable[Array], voxel: float) -> dict[Cube, Array]:
    """Return each cube's voxels, as x, y and z from its centre and a count of points."""
    cubes: dict[Cube, list[Array]] = defaultdict(list)

    def fused(parts: list[Array]) -> Array:
        return downsample(np.concatenate(parts), voxel, total=True).copy()

    for cloud in clouds:
        if cloud.ndim != 2 or cloud.shape[1] not in (3, 4):
            raise HetprError(f"points have shape {cloud.shape}; give one row of x, y, z[, intensity] each")
        for start in range(0, len(cloud), CHUNK):
            for cube, points in _by_cube(cloud[start : start + CHUNK, :3]):
                (parts := cubes[cube]).append(points)
                # Fusing costs as much as the cube holds, so it waits for as many new points.
                if len(parts) == 1 or sum(map(len, parts[1:])) > len(parts[0]):
                    parts[:] = [fused(parts)]
            _check_cubes(len(cubes))
    if not cubes:
        raise HetprError("the cloud has no valid points; check the file")
    return {cube: fused(cubes.pop(cube)) for cube in list(cubes)}


def _by_cube(xyz: Array) -> Iterator[tuple[Cube, Array]]:
    axes = np.ascontiguousarray(xyz.T)
    if not (valid := (np.abs(axes) < FURTHEST).all(axis=0)).all():
        axes = axes[:, valid]
    indices = np.floor(axes / CUBE).astype(np.int64)
    keys = indices[0] + (indices[1] << 21) + (indices[2] << 42)  # which far cubes may share
    order = np.argsort(keys, kind="stable")
    indices, axes = indices.take(order, axis=1), axes.take(order, axis=1)
    edges = [0, *np.flatnonzero(np.diff(indices).any(axis=0)) + 1, len(order)] if len(order) else []
    _check_cubes(len(edges) - 1)
    for first, last in pairwise(edges):
        cube, points = tuple(indices[:, first].tolist()), np.ones((last - first, 4), np.float32)
        points[:, :3] = axes[:, first:last].T - _centre(cube)
        yield cube, points


def _check_unit(cubes: dict[Cube, Array]) -> None:
    """In millimetres a cube holds a few points, and in degrees a whole survey is a thin pole."""
    voxels = np.sort([len(points) for points in cubes.values()])
    usual = voxels[np.searchsorted(np.cumsum(voxels), voxels.sum() / 2)]
    fullest = max(cubes.values(), key=len)
    pole = np.ptp(fullest[:, :2], axis=0).max() < LEAST_WIDTH and fullest[:, 3].sum() > MANY_POINTS
    if pole or (len(cubes) > MANY_CUBES and usual < LEAST_VOXELS):
        unit = "degrees of latitude and longitude" if pole else "millimetres or centimetres"
        raise HetprError(f"the cloud's points lie as if they were in {unit}; convert them to metres")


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
