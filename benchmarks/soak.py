"""The node for a long time on simulated 128-beam scans, then at five times their rate.

Clouds and TF come from one process, with whatever DDS profile the environment names: by default, none.
"""

import time
from argparse import Namespace
from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np

from hetpr_ros.ros.player import Player
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.sources.bags.messages import Message, stamp_of

from .common import Rows, long_town
from .robot import Robot, cpu_seconds, resident_mb, started

LAP = range(200, 810)  # frames: a minute's drive, after which the robot is carried back to the start
WARM_UP = 0.1  # share of the run
SAMPLED = 31  # one message in so many is the occasion to read the memory


def run(options: Namespace) -> Rows:
    yield (
        *("Scans a second", "Minutes", "Sent", "Received", "Skipped", "Poses", "Wrong"),
        *(
            "Latency, median, ms",
            "99%",
            "Oldest map → odom within a lap, s",
            "Longest from a carry to a pose, s",
        ),
        *("Memory by quarter after warm-up, MB", "Cores"),
    )
    world, site = long_town(options.work, 1, "ouster")
    robot, on_tf = Robot(Drive(world, "ouster", 2), LAP), bool(find_spec("tf2_msgs"))
    parameters, topic = ({"publish_tf": True}, "/tf") if on_tf else ({"odometry": "/odom"}, "/odom")
    for speed, minutes in ((1, options.minutes), (5, options.minutes / 20)):
        count, memory = round(600 * speed * minutes), []
        with started({"map": site.path, **parameters}, topic) as player:
            reports = player.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")
            corrections = player.listen("~/map_to_odom", "geometry_msgs/msg/TransformStamped")
            start, cpu = time.monotonic(), cpu_seconds(player)
            player.play(_sampling(robot.messages(count, topic), player, memory), speed)
            seconds, cpu = time.monotonic() - start, cpu_seconds(player) - cpu
            player.pause(2.5)
        values = {item.key: item.value for item in reports[-1].status[0].values}
        warm = memory[round(WARM_UP * len(memory)) :]
        yield (
            *(count / seconds, seconds / 60, count, values["frames_received"], values["frames_skipped"]),
            *(len(player.poses), len(player.poses) - len(robot.right(player))),
            *np.percentile(robot.latencies_ms(player), [50, 99]).round().astype(int),
            *_waits(robot, player, [stamp_of(message) for message in corrections]),
            *(", ".join(f"{np.median(part):.0f}" for part in np.array_split(warm, 4)), cpu / seconds),
        )


def _waits(robot: Robot, player: Player, stamps: list[int]) -> tuple[float, float]:
    """Return how old map → odom's scan ever got before the next came, and the longest wait after a carry."""
    stamps = [stamp for stamp in stamps if stamp in player.posed]
    numbers, heard = np.array([(robot.number(stamp), player.posed[stamp]) for stamp in stamps]).T
    numbers, sent = numbers.astype(int), np.array(player.sent["/points"])
    laps = numbers // len(LAP)
    carried = np.diff(laps) > 0
    ages, searches = heard[1:] - sent[numbers[:-1]], heard[1:] - sent[laps[1:] * len(LAP)]
    return float(ages[~carried].max()), float(searches[carried].max(initial=0))


def _sampling(messages: Iterator[Message], player: Player, memory: list[float]) -> Iterator[Message]:
    for number, message in enumerate(messages):
        if number % SAMPLED == 0:
            memory.append(resident_mb(player))
        yield message
