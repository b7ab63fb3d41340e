"""The node over real rclpy on a simulated 10 km map: its start, a kidnapping, and each method's pace."""

import time
from argparse import Namespace

import numpy as np

from hetpr_ros.settings import LEARNED, METHODS
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.sensors import SENSORS

from .common import Rows, long_town
from .robot import Robot, cpu_seconds, started

LEGS = [range(first, first + 40) for first in (3000, 7000, 1000)]  # it is kidnapped between them


def run(options: Namespace) -> Rows:
    yield (
        *("Method", "LiDAR", "Odometry", "Start, s", "First pose, s", "Right again after, m"),
        *("Poses", "Wrong", "Median latency, ms", "Cores"),
    )
    world, site = long_town(options.work, 10, "ouster")
    cases = [(METHODS[0], sensor, source) for sensor in SENSORS for source in ("/odom", "builtin")]
    cases += [
        (method, "ouster", "/odom") for method in (*METHODS[1:], *([LEARNED] if options.weights else []))
    ]
    for method, sensor, source in cases:
        drive = Drive(world, sensor, 2)
        robot = Robot(drive, [frame for leg in LEGS for frame in leg])
        messages, launched = list(robot.messages(len(robot.scans))), time.monotonic()
        weights = {"weights": options.weights} if method == LEARNED else {}
        with started({"map": site.path, "odometry": source, "method": method, **weights}) as player:
            ready, cpu = time.monotonic(), cpu_seconds(player)
            player.play(messages)
            cores = (cpu_seconds(player) - cpu) / (time.monotonic() - ready)
        right = robot.right(player)
        numbers = np.array([robot.number(stamp) for stamp in right])
        # A frame is a metre.
        again = [min(numbers[numbers >= at] - at + 1, default=np.inf) for at in (40, 80)]
        yield (
            *(method, sensor, source, ready - launched),
            player.posed[right[0]] - player.sent["/points"][0] if right else np.inf,
            *(max(again), len(player.poses), len(player.poses) - len(right)),
            *(round(np.median(robot.latencies_ms(player))), cores),
        )
