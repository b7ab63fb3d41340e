"""A simulated robot that feeds the node for as long as is wanted."""

import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hetpr_ros.evaluation.truth import WRONG_DEGREES, WRONG_METRES
from hetpr_ros.geometry.trajectory import Trajectory
from hetpr_ros.geometry.transforms import inverse, separation
from hetpr_ros.ros.player import Player, matrix_of, running_node
from hetpr_ros.simulation.drive import FIRST_STAMP_NS, Drive
from hetpr_ros.simulation.recording import pose_messages, scan_messages, tf_messages
from hetpr_ros.simulation.sensors import SWEEP_NS
from hetpr_ros.sources.bags.messages import ODOMETRY, POINT_CLOUD, Message
from hetpr_ros.sources.bags.transforms import TF
from hetpr_ros.support.kernels import Array

POSES_PER_SWEEP = 5
OFFSETS_NS = np.arange(1, POSES_PER_SWEEP + 1) * (SWEEP_NS // POSES_PER_SWEEP)


class Robot:
    """Plays some frames round and round. Its clock and odometry run on as if each followed the last."""

    def __init__(self, drive: Drive, frames: Sequence[int]) -> None:
        self._drive = drive
        self.scans = [
            next(scan_messages([drive.scan(frame)], "/points", custom_msg=False)) for frame in frames
        ]

    def number(self, stamp_ns: int) -> int:
        return (stamp_ns - FIRST_STAMP_NS) // SWEEP_NS

    def truth(self, stamp_ns: int) -> Array:
        return self._drive.truth.at(self.scans[self.number(stamp_ns) % len(self.scans)][0])

    def messages(self, count: int, odometry_topic: str = "/odom") -> Iterator[Message]:
        """Yield odometry at 50 Hz, and each cloud when its sweep ends."""
        pose, odometry = np.eye(4), self._drive.odometry
        moves = tf_messages if odometry_topic == "/tf" else pose_messages
        for number in range(count):
            own_ns, topic, msgtype, data = self.scans[number % len(self.scans)]
            stamp_ns = FIRST_STAMP_NS + number * SWEEP_NS
            poses = pose @ inverse(odometry.at(own_ns)) @ odometry.at(own_ns + OFFSETS_NS)
            pose, path = poses[-1], Trajectory.from_matrices(stamp_ns + OFFSETS_NS, poses)
            yield from moves(path, odometry_topic, "odom", self._drive.sensor.name)
            stamp = struct.pack("<iI", *divmod(stamp_ns, 10**9))
            yield stamp_ns + SWEEP_NS, topic, msgtype, b"".join([data[:4], stamp, memoryview(data)[12:]])

    def right(self, player: Player) -> list[int]:
        """Return the stamps of the node's poses that are right."""
        limits = WRONG_METRES, WRONG_DEGREES
        return [
            stamp_ns
            for stamp_ns, message in player.poses.items()
            if np.less_equal(separation(matrix_of(message), self.truth(stamp_ns)), limits).all()
        ]

    def latencies_ms(self, player: Player) -> Array:
        """Return the time from publishing each scan that got a pose to hearing that pose."""
        sent = player.sent["/points"]
        return np.array([1e3 * (at - sent[self.number(stamp)]) for stamp, at in player.posed.items()])


@contextmanager
def started(parameters: Mapping[str, object], odometry_topic: str = "/odom") -> Iterator[Player]:
    """Start the node. Clouds and odometry come from one DDS participant, as from a bag player."""
    with running_node(parameters) as player:
        player.together = True
        player.advertise(odometry_topic, TF if odometry_topic == "/tf" else ODOMETRY, matched=False)
        player.advertise("/points", POINT_CLOUD)
        yield player


def cpu_seconds(player: Player) -> float:
    ticks = Path(f"/proc/{player.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def resident_mb(player: Player) -> float:
    return 1.024e-3 * int(
        Path(f"/proc/{player.process.pid}/status").read_text().partition("VmRSS:")[2].split()[0]
    )
