"""`Localizer` on simulated drives: every pair of LiDARs, reversed and among traffic, and a bridge."""

from argparse import Namespace
from collections.abc import Sequence
from functools import partial

import numpy as np

from hetpr_ros import Localizer, Map, Scan
from hetpr_ros.evaluation.tracks import AXES, Fix, TrackScore
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import WORLDS

from .common import HELIPR_SENSORS, Rows, kept_map

SEED = 31  # no threshold was fitted on it
# Metres of route, speed, and metres between places.
SCENES = {"town": (150, 10, 5), "restocked_warehouse": (80, 4, 2)}
BRIDGE_METRES = 400


def run(options: Namespace) -> Rows:
    yield (
        "World",
        "Drives",
        "First fix, median / worst m",
        "Held after it, mean / worst",
        "Wrong",
        "Median error, m",
    )
    everything: list[TrackScore] = []
    for kind, (length, speed, spacing) in SCENES.items():
        world, scores = WORLDS[kind](length, SEED), []
        maps = [
            kept_map(
                options.work / f"tracking_{kind}_{sensor}.hetpr",
                partial(Drive, world, sensor, speed=speed),
                spacing,
            )
            for sensor in HELIPR_SENSORS
        ]
        for sensor in HELIPR_SENSORS:
            drive = Drive(world, sensor, 1, reverse=True, speed=speed, traffic=True)
            scans = list(drive)
            scores += [tracked(lidar_map, scans, drive) for lidar_map in maps]
        everything += scores
        yield _row(kind, scores)

    world = WORLDS["crossing"](BRIDGE_METRES, SEED)
    lidar_map = kept_map(options.work / "tracking_crossing.hetpr", partial(Drive, world, "velodyne"))
    drive = Drive(world, "aeva", 1)
    scans = list(drive)
    yield _row("bridge, from its approach", [tracked(lidar_map, scans, drive)])
    yield _row(
        "bridge, from its middle",
        [tracked(lidar_map, scans[len(scans) * n // 8 :], drive) for n in (4, 5, 6)],
    )

    offsets, sigmas = (
        np.concatenate([getattr(score, name)[score.localised] for score in everything])
        for name in ("offsets", "sigmas")
    )
    for axis, offset, sigma in zip(AXES, offsets.T, sigmas.T, strict=True):
        covered, ratio = np.mean(offset <= 3 * sigma), np.median(sigma) / np.median(offset)
        yield (
            f"{axis}: within 3 sigma {covered:.3f}; median sigma {ratio:.2f} times the median error",
            *[""] * 5,
        )


def tracked(lidar_map: Map, scans: Sequence[Scan], drive: Drive) -> TrackScore:
    fixes = [Fix.of(estimate) for estimate in Localizer(lidar_map).replay(scans, drive.odometry)]
    return TrackScore(lidar_map, fixes, drive.truth, np.inf)


def _row(name: str, scores: list[TrackScore]) -> tuple:
    found, wrong = (
        [s for s in scores if s.right.any()],
        sum(int((s.localised & ~s.right).sum()) for s in scores),
    )
    if not found:
        return name, len(scores), "never", "", wrong, ""
    firsts = [s.along[s.right.argmax()] if s.right.any() else np.inf for s in scores]
    held = [s.right[s.right.argmax() :].mean() for s in found]
    error = float(np.median(np.concatenate([s.errors[s.right, 0] for s in found])))
    first, kept = f"{np.median(firsts):.1f} / {max(firsts):.1f}", f"{np.mean(held):.3f} / {min(held):.3f}"
    return name, len(scores), first, kept, wrong, error
