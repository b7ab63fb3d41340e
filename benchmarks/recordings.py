"""KITTI 00 with a tilted sensor, a tilted map frame in UTM, and a map that is one cloud."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from hetpr_ros.evaluation.protocol import Evaluation, evaluate
from hetpr_ros.geometry.trajectory import Trajectory
from hetpr_ros.geometry.transforms import inverse, rigid, transform
from hetpr_ros.mapping.from_cloud import build_map_from_cloud
from hetpr_ros.mapping.from_drive import build_map
from hetpr_ros.maps.map import Map
from hetpr_ros.recognizer import Recognizer
from hetpr_ros.scans.scan import Scan
from hetpr_ros.settings import Settings
from hetpr_ros.support.kernels import Array

from .common import Rows, shared_recordings

SAME = np.eye(4)
UTM = rigid(Rotation.from_euler("xz", [20, 40], degrees=True).as_matrix(), [456_000, 5_428_000, 115])
# The query sensor's mounting, and the map frame.
VARIANTS = {
    "as recorded": (SAME, SAME),
    "sensor pitched by 25°": (rigid(Rotation.from_euler("y", 25, degrees=True).as_matrix()), SAME),
    "sensor upside down": (np.diag([1.0, -1, -1, 1]), SAME),
    "map frame tilted by 20°, in UTM": (SAME, UTM),
}


def run(options: Namespace) -> Rows:
    yield "KITTI 00", "Mean recall@1", "Least recall@1", "Mean found", "Wrong"
    data = shared_recordings()
    if not data:
        return
    for name, (mount, frame) in VARIANTS.items():
        figures = [
            _evaluate(data, site, view, mount, frame).figures()
            for site in _maps(data, options.work, frame)
            for view in data.VIEWS
        ]
        yield f"nine pairs, {name}", *_summary(figures)

    mapping = data.drive("kitti00", "map")
    merged = np.concatenate([transform(*pair) for pair in zip(mapping.poses, mapping.clouds, strict=True)])
    site = build_map_from_cloud(merged, options.work / "kitti00_cloud.hetpr")
    site.route = mapping.poses[:, :3, 3]  # so that the revisits are those of the other rows
    for view in data.VIEWS:
        yield f"one cloud, no trajectory; {view} queries", *_summary([_evaluate(data, site, view).figures()])


def _maps(data: Any, work: Path, frame: Array) -> Iterator[Map]:
    for view, (_, frames) in data.VIEWS.items():
        drive = data.drive("kitti00", "map", view)
        poses = Trajectory.from_matrices(drive.stamps_ns, frame @ drive.poses)
        yield build_map(_scans(drive, SAME), poses, work / "kitti00.hetpr", Settings(aggregate=frames))


def _scans(drive: Any, mount: Array) -> list[Scan]:
    pairs = zip(drive.clouds, drive.stamps_ns, strict=True)
    return [Scan.from_array(transform(inverse(mount), cloud), stamp) for cloud, stamp in pairs]


def _evaluate(data: Any, site: Map, view: str, mount: Array = SAME, frame: Array = SAME) -> Evaluation:
    drive = data.drive("kitti00", "query", view)
    truth = Trajectory.from_matrices(drive.stamps_ns, frame @ drive.poses @ mount)
    # The odometry starts in the sensor's own frame, so it gives no hint of gravity.
    motion = inverse(mount) @ data.drifting_odometry(drive.poses) @ mount
    recognizer = Recognizer(site, Settings(aggregate=data.VIEWS[view][1]))
    return evaluate(
        recognizer, _scans(drive, mount), truth, Trajectory.from_matrices(drive.stamps_ns, motion)
    )


def _summary(figures: list[dict[str, Any]]) -> tuple[Any, ...]:
    recalls, found, wrong = (
        [row[name] for row in figures] for name in ("recall_at_1", "found", "wrong_accepts")
    )
    return np.mean(recalls), min(recalls), np.mean(found), sum(wrong)
