"""The node for a long time on simulated 128-beam scans, then at five times their rate."""

import os
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hetpr_ros.ros.player import Player
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.sources.bags.messages import Message

from .common import Rows, long_town
from .robot import Robot, cpu_seconds, resident_mb, started

LAP = range(3000, 3300)  # frames; the robot is carried back to the start after each lap
PROFILE = Path(__file__).parents[1] / "config/fastdds.xml"
WARM_UP = 0.1  # share of the run


def run(options: Namespace) -> Rows:
    yield (
        *("Scans a second", "Minutes", "Sent", "Received", "Skipped", "Answers", "Accepted"),
        *("Latency, median", "99%", "Memory by quarter after warm-up, MB", "Cores"),
    )
    world, site = long_town(options.work, 10, "ouster")
    if not options.default_buffers:  # a process reads its profile only once, so run this part by itself
        os.environ.update(FASTRTPS_DEFAULT_PROFILES_FILE=str(PROFILE))
    robot = Robot(Drive(world, "ouster", 2), LAP)
    for speed, minutes in ((1, options.minutes), (5, options.minutes / 20)):
        count, memory = round(600 * speed * minutes), []
        with started({"map": site.path, "odometry": "/odom"}) as player:
            reports = player.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")
            start, cpu = time.monotonic(), cpu_seconds(player)
            player.play(_sampling(robot.messages(count), player, memory), speed)
            seconds, cpu = time.monotonic() - start, cpu_seconds(player) - cpu
            latencies = robot.latencies_ms(player)
            player.pause(2.5)
        values = {item.key: item.value for item in reports[-1].status[0].values}
        warm = memory[round(WARM_UP * len(memory)) :]
        yield (
            *(count / seconds, seconds / 60, count, values["frames_received"], values["frames_skipped"]),
            *(
                len(player.answers),
                len(player.poses),
                *np.percentile(latencies, [50, 99]).round().astype(int),
            ),
            *(", ".join(f"{np.median(part):.0f}" for part in np.array_split(warm, 4)), cpu / seconds),
        )


def _sampling(messages: Iterator[Message], player: Player, memory: list[float]) -> Iterator[Message]:
    for number, message in enumerate(messages):
        if number % 31 == 0:
            memory.append(resident_mb(player))
        yield message
