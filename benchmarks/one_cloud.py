"""Maps from one cloud: KITTI 00 beside the same points as a drive, and a LAZ of 50 million points."""

import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import laspy
import numpy as np

from hetpr_ros import Map, Scan, Trajectory, build_map, build_map_from_cloud
from hetpr_ros.geometry.transforms import transform
from hetpr_ros.simulation.worlds import town

from .common import SEED, Rows, one_core, shared_recordings

SURVEY_POINTS = 50_000_000
SURVEY_METRES = 500  # of street
PIECE = 1_000_000
UTM = np.array([691_000.0, 5_335_000.0, 500.0])


def run(options: Namespace) -> Rows:
    yield "Source", "Million points", "Places", "CPU s", "Peak GB"
    options.work.mkdir(parents=True, exist_ok=True)
    with one_core():
        yield from kitti(options.work)
        yield from survey(options.work)


def kitti(work: Path) -> Rows:
    if not (data := shared_recordings()):
        return
    drive, path = data.drive("kitti00", "map"), work / "one_cloud.hetpr"
    scans = list(map(Scan.from_array, drive.clouds, drive.stamps_ns))
    poses = Trajectory.from_matrices(drive.stamps_ns, drive.poses)
    cloud = np.concatenate(list(map(transform, drive.poses, drive.clouds)))
    builds: dict[str, Callable[[int], Map]] = {
        "a drive": lambda share: build_map(scans[: len(scans) // share], poses, path),
        "one cloud": lambda share: build_map_from_cloud(cloud[: len(cloud) // share], path),
    }
    for name, build in builds.items():
        build(50)  # loads the kernels
        start = time.process_time()
        places = len(build(1))
        yield f"KITTI 00 as {name}", len(cloud) / 1e6, places, time.process_time() - start, ""


def survey(work: Path) -> Rows:
    source, path = work / "survey.laz", work / "survey.hetpr"
    if not source.exists():
        _write_survey(source)
    with subprocess.Popen(
        [sys.executable, "-m", "hetpr_ros", "build-map", source, "-o", path], stdout=sys.stderr
    ) as build:
        usage = os.wait4(build.pid, 0)[2]
    seconds = usage.ru_utime + usage.ru_stime
    yield "A simulated LAZ", SURVEY_POINTS / 1e6, len(Map(path)), seconds, usage.ru_maxrss * 1024 / 1e9


def _write_survey(path: Path) -> None:
    """Sample a town's surfaces evenly. The points come in no order, which is the hardest to fuse."""
    rng, triangles = np.random.default_rng(SEED), town(SURVEY_METRES, SEED).triangles
    sides = triangles[:, 1:] - triangles[:, :1]
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1).astype(float)
    header = laspy.LasHeader(version="1.2", point_format=0)
    header.scales, header.offsets = np.full(3, 0.001), UTM
    with laspy.open(path, "w", header=header) as file:
        for _ in range(SURVEY_POINTS // PIECE):
            chosen, shares = rng.choice(len(areas), PIECE, p=areas / areas.sum()), rng.random((PIECE, 2))
            shares = np.where(shares.sum(axis=1, keepdims=True) > 1, 1 - shares, shares)
            xyz = triangles[chosen, 0] + np.einsum("ij,ijk->ik", shares, sides[chosen]) + UTM
            points = laspy.ScaleAwarePointRecord.zeros(PIECE, header=header)
            points.x, points.y, points.z = xyz.T
            file.write_points(points)
