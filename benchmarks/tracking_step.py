"""The CPU time of a tracking step beside small_gicp's, on simulated drives. Each prepares its target."""

import time
from argparse import Namespace
from functools import partial

import numpy as np
import small_gicp

from hetpr_ros import Localizer, Map, Scan
from hetpr_ros.geometry.transforms import inverse, rigid, separation
from hetpr_ros.geometry.voxels import thin
from hetpr_ros.localization.frames import tracked_points
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import town
from hetpr_ros.verification.local_maps import PATH_STEP, REACH

from .common import Rows, kept_map, one_core
from .tracking import SCENES, SEED

PEER_POINTS = 1000


def run(options: Namespace) -> Rows:
    yield (
        "LiDAR",
        "Ours, ms",
        "With searches, ms",
        "Error, cm",
        "small_gicp's VGICP, ms",
        "Error, cm",
        "Ratio",
    )
    world = town(SCENES["town"][0], SEED)
    lidar_map = kept_map(options.work / "tracking_town_ouster.hetpr", partial(Drive, world, "ouster"))
    for sensor in ("ouster", "avia"):
        drive = Drive(world, sensor, 1)
        scans = list(drive)
        with one_core():
            ours, searching, error = _ours(lidar_map, scans, drive)
            theirs, their_error = _peer(lidar_map, scans, drive)
        yield sensor, ours, searching, error, theirs, their_error, theirs / ours


def _ours(lidar_map: Map, scans: list[Scan], drive: Drive) -> tuple[float, float, float]:
    """Return the mean time of the steps without a search and of all, once localised, and the median error."""
    Localizer(lidar_map).warm_up()
    times, searched, errors = [], [], []
    for period in (3600.0, 0.0):  # the first allows no search after the one that finds the pose
        localizer, own = Localizer(Map(lidar_map.path), search_period=period), []
        for scan in scans:
            start = time.process_time()
            estimate = localizer.update(scan, drive.odometry)
            if estimate.localised and not estimate.relocalised:
                own.append(time.process_time() - start)
                errors.append(separation(estimate.pose, drive.truth.at(scan.stamp_ns))[0])
        (times if period else searched).extend(own)
    return 1e3 * float(np.mean(times)), 1e3 * float(np.mean(searched)), 100 * float(np.median(errors))


def _peer(lidar_map: Map, scans: list[Scan], drive: Drive) -> tuple[float, float]:
    """The peer gets our decoding and deskewing, and a new target as often as we make one."""
    pose, frame, errors = drive.truth.at(scans[0].stamp_ns), None, []
    start = time.process_time()
    for before, scan in zip(scans[:1] + scans, scans, strict=False):
        pose = pose @ inverse(drive.odometry.at(before.stamp_ns)) @ drive.odometry.at(scan.stamp_ns)
        if frame is None or separation(frame, pose)[0] > PATH_STEP:
            frame = rigid(np.eye(3), pose[:3, 3])
            around = lidar_map.surroundings(lidar_map.nearest_place(pose[:3, 3]), frame, REACH + PATH_STEP)
            target = small_gicp.GaussianVoxelMap(1.0)
            target.insert(_prepared(around))
        points = thin(tracked_points(scan, drive.odometry, True, REACH), 0.25, PEER_POINTS)[0]
        pose = frame @ small_gicp.align(target, _prepared(points), inverse(frame) @ pose).T_target_source
        errors.append(separation(pose, drive.truth.at(scan.stamp_ns))[0])
    return 1e3 * (time.process_time() - start) / len(scans), 100 * float(np.median(errors))


def _prepared(points: np.ndarray) -> small_gicp.PointCloud:
    cloud = small_gicp.PointCloud(points[:, :3].astype(np.float64))
    small_gicp.estimate_covariances(cloud, num_neighbors=10)
    return cloud
