"""The node over real rclpy: simulated 128-beam scans at 10 Hz, odometry at 200 Hz, 2,000 places."""

from argparse import Namespace
from heapq import merge

import numpy as np

from hetpr_ros.clouds.trajectory import Trajectory
from hetpr_ros.ros.player import running_node
from hetpr_ros.settings import METHODS
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.recording import pose_messages, scan_messages
from hetpr_ros.sources.messages import ODOMETRY, POINT_CLOUD

from .common import Rows, long_town

FRAMES, SECONDS = range(3000, 3200), 20
ODOMETRY_PERIOD_NS = 5_000_000


def run(options: Namespace) -> Rows:
    yield "Method", "Frames received", "Answers a second", "Accepted", "Median latency, ms"
    world, site = long_town(options.work, 10, "ouster")
    drive = Drive(world, "ouster", 2)
    scans = list(scan_messages(map(drive.scan, FRAMES), "/points"))
    stamps = np.arange(scans[0][0], scans[-1][0] + 2 * 10**8, ODOMETRY_PERIOD_NS)
    odometry = Trajectory.from_matrices(stamps, drive.odometry.at(stamps))
    messages = list(merge(scans, pose_messages(odometry, "/odom", "odom", "ouster")))
    for method in (name for name in METHODS if name != "std"):  # STD needs a map of its own
        with running_node({"map": site.path, "odometry": "/odom", "method": method}) as player:
            player.advertise("/points", POINT_CLOUD)
            player.advertise("/odom", ODOMETRY)
            player.play(messages)
            player.wait(lambda: scans[-1][0] in player.answers, 5)
        answers = list(player.answers.values())
        received = f"{answers[-1]['frames_received']} of {len(scans)}"
        latency = np.median([int(answer["latency_ms"]) for answer in answers])
        yield (
            method,
            received,
            len(answers) / SECONDS,
            f"{len(player.poses)} of {len(answers)}",
            round(latency),
        )
