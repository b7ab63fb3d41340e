"""A front and a rear 120° LiDAR in a simulated warehouse: each alone, and merged as the node merges them."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from hetpr_ros.evaluation.truth import WRONG_DEGREES
from hetpr_ros.geometry.trajectory import Frames, Trajectory, to_rows
from hetpr_ros.geometry.transforms import planar, separation
from hetpr_ros.localization.localizer import Localizer
from hetpr_ros.motion.frame_tree import FrameTree
from hetpr_ros.motion.rig import Rig
from hetpr_ros.scans.scan import Scan
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import WORLDS

from .common import SEED, Rows, kept_map

LENGTH = 120.0  # metres
SPEED = 2.0  # metres a second
LEG = 100  # frames; the localiser starts afresh on each leg
WRONG_METRES = 0.5  # far less than from one rack to the next
MOUNTS = {"front": np.eye(4), "rear": planar(np.pi)}


def run(options: Namespace) -> Rows:
    yield "LiDARs", "Starts", "Never found", "Mean path to the first fix, m", "Held", "Held after it", "Wrong"
    world = WORLDS["restocked_warehouse"](LENGTH, SEED)
    site = kept_map(options.work / "warehouse_velodyne.hetpr", lambda: Drive(world, "velodyne", speed=5), 2)
    drive, tree = Drive(world, "velodyne", 1, speed=SPEED, traffic=True), FrameTree()
    tree.add(0, to_rows(MOUNTS["rear"]).tolist(), Frames("front", "rear"), static=True)
    scans, stamps = list(drive), drive.odometry.stamps_ns
    for lidars in (["front"], ["rear"], ["front", "rear"]):
        mount, legs, wrong = MOUNTS[lidars[0]], [], 0
        odometry = Trajectory.from_matrices(stamps, drive.odometry.at(stamps) @ mount)
        for first in range(0, len(scans) - LEG + 1, LEG // 2):
            rig = Rig(tree, lidars)
            for lidar in lidars:
                rig.expect(lidar, lidar)
            parts = (
                (_seen_by(lidar, scan), lidar) for scan in scans[first : first + LEG] for lidar in lidars
            )
            legs.append([])
            for estimate in Localizer(site).replay((s for part in parts for s in rig.add(*part)), odometry):
                truth = drive.truth.at(estimate.stamp_ns) @ mount
                right = estimate.pose is not None and bool(
                    np.less(separation(estimate.pose, truth), (WRONG_METRES, WRONG_DEGREES)).all()
                )
                legs[-1].append(right)
                wrong += estimate.localised and not right
        held = np.array(legs)
        found = np.logical_or.accumulate(held, axis=1)
        yield (
            *(" and ".join(lidars), len(held), int(np.sum(~found[:, -1]))),
            *(float(np.mean(np.sum(~found, axis=1))) * SPEED / 10, held.mean(), held[found].mean(), wrong),
        )


def _seen_by(lidar: str, scan: Scan) -> Scan:
    """Return the 120° of a panoramic scan that one LiDAR faces, in that LiDAR's frame."""
    records = scan.records.copy()
    if lidar == "rear":
        records["x"], records["y"] = -records["x"], -records["y"]
    in_view = np.abs(np.arctan2(records["y"], records["x"])) < np.radians(60)
    return replace(scan, records=records[in_view], frame_id=lidar)
