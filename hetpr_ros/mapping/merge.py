"""Adding a further drive to a map."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import HetprError
from ..geometry.trajectory import Trajectory
from ..geometry.transforms import inverse, nearest_rigid, separation
from ..maps.map import Map
from ..recognizer import Recognizer
from ..scans.scan import Scan
from ..settings import PLACE_SPACING, QUERY_SPACING, Settings
from ..support.files import sole_writer
from ..support.kernels import Array
from .from_drive import build_map

log = logging.getLogger(__name__)

LEAST_FIXES = 3
# Two fixes agree if the drive's poses lead from one to the other within this, plus a share of the way.
AGREED_METRES = 1.0
AGREED_DEGREES = 3.0
DRIFT = 0.03
SAME_FRAME_METRES = 0.5
SAME_FRAME_DEGREES = 1.0


def extend_map(
    path: str | Path,
    scans: Iterable[Scan],
    poses: Trajectory,
    settings: Settings | None = None,
    spacing: float = PLACE_SPACING,
    aligned: bool = False,
) -> Map:
    """Add a drive to a map, and return the map. `scans` are read twice unless the poses are `aligned`.

    The map's own settings apply unless others are given.
    """
    with sole_writer(Path(path)):
        lidar_map = Map(path)
        settings = settings or lidar_map.settings
        if not lidar_map.header["aggregate"]:
            raise HetprError(
                f"{path} was made from one cloud; build it again from all the clouds in one folder"
            )
        if lidar_map.header["counted"] != settings.counted:
            raise HetprError(f"{path} was built for {lidar_map.settings.method}; give that --method")
        if not aligned:
            poses = _in_map(Recognizer(lidar_map, replace(settings, verify=True)), scans, poses)
        return build_map(scans, poses, path, settings, spacing, lidar_map)


def _in_map(recognizer: Recognizer, scans: Iterable[Scan], poses: Trajectory) -> Trajectory:
    """Return a drive's poses in the map's frame, pinned to every spot at which the drive is recognised."""
    answers = recognizer.replay(scans, poses, QUERY_SPACING * recognizer.map.scale / 2)
    found = {a.stamp_ns: a.pose for a in answers if a.accepted and a.pose is not None}
    stamps, fixes = np.array(list(found), np.int64), np.array(list(found.values())).reshape(-1, 4, 4)
    own = poses.at(stamps) if found else fixes
    shifts = np.array([fix @ inverse(pose) for fix, pose in zip(fixes, own, strict=True)]).reshape(-1, 4, 4)
    agreed = [_agree(shifts[i] @ own[i + 1], fixes[i + 1], fixes[i]) for i in range(len(fixes) - 1)]
    kept = np.flatnonzero(np.convolve(agreed or [False], [1, 1]))  # those that a neighbour bears out
    if len(kept) < LEAST_FIXES:
        raise HetprError(
            f"the drive is recognised at {len(kept)} spots of the map, too few to align it; record one that "
            "overlaps the map by 30 m or more, or add --aligned if its poses are in the map's frame already"
        )
    offsets = np.percentile([separation(own[i], fixes[i]) for i in kept], 90, axis=0)
    if offsets[0] < SAME_FRAME_METRES and offsets[1] < SAME_FRAME_DEGREES:
        log.info("the drive's poses are in the map's frame already")
        return poses
    log.info("aligned the drive with the map at %d spots", len(kept))
    rank = np.interp(poses.stamps_ns - stamps[0], stamps[kept] - stamps[0], np.arange(len(kept)))
    before, after = (shifts[kept[pick(rank).astype(int)]] for pick in (np.floor, np.ceil))
    blend = nearest_rigid((before + (rank % 1)[:, None, None] * (after - before)) @ poses.at(poses.stamps_ns))
    return Trajectory.from_matrices(poses.stamps_ns, blend, poses.name, poses.frames)


def _agree(predicted: Array, fix: Array, previous: Array) -> bool:
    metres, degrees = separation(predicted, fix)
    return metres < AGREED_METRES + DRIFT * separation(previous, fix)[0] and degrees < AGREED_DEGREES
