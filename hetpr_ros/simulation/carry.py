"""A drive on which the robot is carried off, with odometry that does not notice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..geometry.trajectory import Trajectory
from ..geometry.transforms import inverse
from ..scans.scan import Scan
from .drive import Drive
from .sensors import SWEEP_NS


class Carried:
    """Some frames of a drive, stamped as if each followed on from the last."""

    def __init__(self, drive: Drive, frames: Sequence[int]) -> None:
        self._drive, self._frames, self.sensor = drive, frames, drive.sensor
        own = drive.truth.stamps_ns[0] + SWEEP_NS * np.array(frames)
        self._stamps = drive.truth.stamps_ns[0] + SWEEP_NS * np.arange(len(frames) + 1)
        poses = [np.eye(4)]
        for stamp_ns in own:
            poses.append(
                poses[-1] @ inverse(drive.odometry.at(stamp_ns)) @ drive.odometry.at(stamp_ns + SWEEP_NS)
            )
        self.odometry = Trajectory.from_matrices(self._stamps, poses)
        self.truth = Trajectory.from_matrices(self._stamps[:-1], drive.truth.at(own))

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Scan]:
        for frame, stamp_ns in zip(self._frames, self._stamps.tolist(), strict=False):
            yield replace(self._drive.scan(frame), stamp_ns=stamp_ns)
