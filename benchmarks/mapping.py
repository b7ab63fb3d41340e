"""Simulated maps: false loops, merging two LiDARs, what moved or vanished, and size after five drives."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from hetpr_ros import Map, Scan, Settings, build_map, extend_map, merge_maps
from hetpr_ros.scans.aggregation import moved_points
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import WORLDS
from hetpr_ros.support.kernels import Array

from .common import Rows

SEED = 11
THERE = 0.25  # m from a voxel of the map, within which a point counts as in it
APART = 0.35  # m from all that stays, beyond which a point can be told from it in voxels of 0.3 m


def run(options: Namespace) -> Rows:
    yield "Check", "Result"
    for check in CHECKS:
        yield from check(options.work / "mapping.hetpr")


def false_loops(path: Path) -> Rows:
    for name, length, speed in (
        ("restocked_warehouse", 220, 5),
        ("car_park", 400, 7),
        ("bridge", 400, 12),
        ("loop", 500, 12),
    ):
        drive = Drive(WORLDS[name](length, SEED), "velodyne", speed=speed)
        site = build_map(drive, drive.odometry, path, drifting=True, overwrite=True)
        errors = _errors(site, drive, slice(None))
        yield (
            f"{name}, {length} m, drifting odometry",
            f"{len(site.layout.loops)} loops, worst error {errors.max():.2f} m",
        )


def two_lidars(path: Path) -> Rows:
    world, other = WORLDS["town"](250, SEED), path.with_name("other.hetpr")
    first, second = Drive(world, "ouster", 0, speed=15), Drive(world, "avia", 1, reverse=True)
    old = build_map(first, first.odometry, path, drifting=True, overwrite=True).layout.frames
    build_map(second, second.odometry, other, drifting=True)
    new = merge_maps(path, other, path).layout.frames[len(old) :]
    truths = first.truth.at(old.stamps_ns), second.truth.at(new.stamps_ns)
    nearest = KDTree(truths[0][:, :3, 3]).query(truths[1][:, :3, 3])[1]
    ours, true = (
        np.linalg.solve(old.poses[nearest], new.poses),
        np.linalg.solve(truths[0][nearest], truths[1]),
    )
    seams = np.linalg.norm((ours - true)[:, :3, 3], axis=1)
    yield "Avia map merged into an Ouster map", f"seam {np.median(seams):.3f} m, at most {seams.max():.3f} m"


def traffic(path: Path) -> Rows:
    for sensor, length in ("ouster", 150), ("velodyne", 300), ("avia", 200):
        drive = Drive(WORLDS["town"](length, SEED), sensor, traffic=True)
        scans, masks = list(drive), [drive.moving(frame) for frame in range(len(drive))]
        still = [_part(scan, ~mask) for scan, mask in zip(scans, masks, strict=True)]
        moving = _points([_part(scan, mask) for scan, mask in zip(scans, masks, strict=True)], drive)
        stays = _surfaces(build_map(still, drive.truth, path, Settings(upkeep=False), overwrite=True))
        moving, static = moving[stays.query(moving)[0] > APART], _points(still[::5], drive)[::20]
        kept = _surfaces(build_map(scans, drive.truth, path))
        gone, left = 1 - _held(kept, moving), _held(kept, static) / _held(stays, static)
        yield (
            f"Town with traffic, {sensor}",
            f"{gone:.1%} of moving points gone, {left:.2%} of static ones kept",
        )


def restocking(path: Path) -> Rows:
    world = WORLDS["restocked_warehouse"](80, SEED)
    first, second = (Drive(world, "velodyne", number, speed=3) for number in (0, 1))
    before, scans = _surfaces(build_map(first, first.truth, path, overwrite=True)).data, list(second)
    now = _surfaces(build_map(scans, second.truth, path.with_name("other.hetpr")))
    # Goods are in view where a ray of the second drive would have ended on them, and now goes further.
    unchanged, seen = Drive(world, "velodyne", 1, speed=3), []
    unchanged._caster = first._caster
    for frame in range(0, len(scans), 2):
        then, today = unchanged.scan(frame), scans[frame]
        if len(then.records) == len(today.records):
            ranges = [np.linalg.norm(scan.points()[:, :3], axis=1) for scan in (then, today)]
            seen.append(_points([_part(then, ranges[1] > ranges[0] + APART)], second))
    seen = np.concatenate(seen)
    vanished = seen[(now.query(seen)[0] > APART) & (KDTree(before).query(seen)[0] < THERE)]
    after = _surfaces(extend_map(path, scans, second.odometry, drifting=True))
    added = _points(scans[::10], second)[::5]
    yield (
        "Restocked warehouse, driven again",
        f"{_held(after, vanished):.1%} of vanished goods in view remain; "
        f"{_held(after, added):.1%} of what is there now is in the map",
    )


def five_drives(path: Path) -> Rows:
    world, sizes = WORLDS["town"](200, SEED), []
    for number in range(5):
        drive = Drive(world, "velodyne", number, reverse=number == 3, speed=14)
        site = (
            extend_map(path, drive, drive.odometry, drifting=True)
            if number
            else build_map(drive, drive.truth, path, overwrite=True)
        )
        sizes.append(site.path.stat().st_size)
    yield "Five drives of one street", f"{sizes[-1] / sizes[0]:.2f} times the size of one"


def _errors(site: Map, drive: Drive, rows: slice) -> Array:
    frames = site.layout.frames[rows]
    truth = drive.truth.at(frames.stamps_ns)
    return np.linalg.norm(
        (np.linalg.solve(frames.poses[0], frames.poses) - np.linalg.solve(truth[0], truth))[:, :3, 3], axis=1
    )


def _part(scan: Scan, mask: Array) -> Scan:
    return Scan(scan.stamp_ns, scan.records[mask], scan.frame_id, scan.livox)


def _points(scans: list[Scan], drive: Drive) -> Array:
    return np.concatenate([moved_points(scan, drive.truth, np.eye(4), True)[:, :3] for scan in scans])


def _surfaces(site: Map) -> KDTree:
    return KDTree(np.concatenate([points[:, :3] + origin for origin, points, *_ in site.patches()]))


def _held(surfaces: KDTree, points: Array) -> float:
    return float(np.mean(surfaces.query(points, distance_upper_bound=THERE)[0] < THERE))


CHECKS: list[Callable[[Path], Rows]] = [false_loops, two_lidars, traffic, restocking, five_drives]
