"""The training clouds: prepared once, kept on disk, and read one at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import HetprError
from ..geometry.transforms import UP, inverse, planar, transform
from ..maps.container import Reader, Writer
from ..maps.packing import CloudReader, CloudWriter
from ..methods.logg3d.network.inputs import prepare
from ..scans.aggregation import aggregate
from ..scans.windows import covered, query_windows
from ..scene.levelling import Surfaces, View
from ..sources.motions import Motions
from ..sources.recordings import open_scans
from ..support.files import atomic_write
from ..support.kernels import Array
from .recipe import AugmentSettings, Recipe

LEAST_POINTS = 32


class Recording(NamedTuple):
    """One sensor's recording of one sequence."""

    source: Path
    topic: str | None
    poses: str | None
    hints: dict[str, Any]
    group: int  # its super sequence
    kept: Path  # the file of its prepared clouds


def write_clouds(recording: Recording, recipe: Recipe) -> None:
    """Store a cloud every `spacing` metres, made as a query's is, with its pose."""
    scans = open_scans(recording.source, recording.topic, **recording.hints)
    truth, settings, poses = Motions(scans).poses(recording.poses), recipe.settings, []
    with atomic_write(recording.kept) as file:
        writer = Writer(file)
        clouds = CloudWriter(writer, "clouds")
        for window in query_windows(covered(scans, truth), truth, recipe.spacing, settings):
            submap = aggregate(window, truth, settings)
            if len(submap.points) < LEAST_POINTS:
                continue
            pose = truth.at(submap.stamp_ns)
            level = Surfaces(submap.points).levels(UP @ pose[:3, :3])[0] if settings.levelled else None
            view = View.of(submap.points, level)
            if len(points := prepare(view.points, recipe.inputs)) >= LEAST_POINTS:
                clouds.append(points)
                poses.append(pose @ inverse(view.T_level_sensor))
        if not poses:
            raise HetprError(f"{recording.source} holds no cloud with points off the ground; check the topic")
        clouds.close()
        writer.append("poses", np.array(poses))
        writer.finish({})


def augment(points: Array, settings: AugmentSettings, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a cloud turned and moved at random, and that motion."""
    if not (settings.yaw or settings.shift):
        return points, np.eye(4)
    motion = planar(*rng.uniform(-1, 1, 3) * [np.radians(settings.yaw), settings.shift, settings.shift])
    return transform(motion, points), motion


class Clouds:
    """The clouds of all recordings, numbered in order. Only their poses are in memory."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._readers, poses = [], []
        for recording in recordings:
            with recording.kept.open("rb") as file:
                reader = Reader(file, str(recording.kept))
            self._readers.append(CloudReader(reader, "clouds"))
            poses.append(reader.series()["poses"][0])
        self.poses: Array = np.concatenate(poses)
        self.positions: Array = self.poses[:, :3, 3].copy()
        self.recordings: Array = np.arange(len(poses)).repeat([len(own) for own in poses])
        self.groups: Array = np.array([recording.group for recording in recordings])[self.recordings]

    def read(self, number: int) -> Array:
        recording = self.recordings[number]
        return self._readers[recording][number - int(np.searchsorted(self.recordings, recording))]
