"""Still scans of scenes made of boxes."""

import numpy as np

from hetpr_ros import Scan, Trajectory, build_map
from hetpr_ros.geometry.transforms import planar
from hetpr_ros.simulation.mesh import RayCaster, box

PERIOD_NS = 200_000_000


def beams(elevations, width=360, firings=360):
    turn, rise = np.meshgrid(
        np.radians(np.linspace(-width, width, firings, endpoint=False) / 2), np.radians(elevations)
    )
    return np.stack([np.cos(rise) * np.cos(turn), np.cos(rise) * np.sin(turn), np.sin(rise)], -1).reshape(
        -1, 3
    )


PANORAMIC = beams(np.linspace(-22, 22, 32))
UPWARD = beams(np.linspace(0, 88, 56), firings=240)


def clutter(seed, count, xs, ys, z=0.0, tallest=2.0):
    rng = np.random.default_rng(seed)
    spots = np.column_stack([rng.uniform(*xs, count), rng.choice(ys, count) + rng.uniform(-1, 1, count)])
    return [box([x, y, z], rng.uniform([1, 1, 1], [2, 1.5, tallest])) for x, y in spots]


def line(start, end, step):
    start, end = np.array(start, float), np.array(end, float)
    yaw, count = np.arctan2(*(end - start)[1::-1]), int(np.linalg.norm(end - start) / step)
    return [planar(yaw, *position) for position in np.linspace(start, end, count + 1)]


def stamped(poses):
    return Trajectory.from_matrices(PERIOD_NS * np.arange(len(poses)), poses)


class Scene:
    def __init__(self, boxes):
        self._caster, self._rng = RayCaster(np.concatenate(boxes)), np.random.default_rng(0)

    def points(self, pose, pattern=PANORAMIC, reach=80):
        ranges = self._caster.ranges(np.tile(pose[:3, 3], (len(pattern), 1)), pattern @ pose[:3, :3].T)
        return (pattern * (ranges + self._rng.normal(0, 0.02, len(ranges)))[:, None])[ranges < reach]

    def scans(self, poses, **how):
        return [Scan.from_array(self.points(pose, **how), i * PERIOD_NS) for i, pose in enumerate(poses)]

    def mapped(self, poses, folder):
        return build_map(self.scans(poses), stamped(poses), folder / "map.hetpr", spacing=2)
