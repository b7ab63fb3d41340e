"""`hetpr demo`: a narrow Livox finds itself in the map of a spinning LiDAR, both simulated."""

from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..errors import HetprError
from ..evaluation.answers import describe
from ..evaluation.plots import write_plots
from ..evaluation.protocol import evaluate
from ..evaluation.report import summary, write_report
from ..mapping.from_drive import build_map
from ..recognizer import Recognizer
from ..simulation.drive import Drive
from ..simulation.recording import write_drive
from ..simulation.worlds import town
from ..sources.bags.bag import Bag

LENGTH = 150.0
SEED = 0
SHOWN_EVERY_NS = 10**9


def run(arguments: Namespace) -> None:
    folder, world = arguments.output, town(LENGTH, SEED)
    print("1. Simulating a town: a Velodyne drives through it, then a Livox Avia the other way", flush=True)
    mapping = _bag(folder / "map_drive", Drive(world, "velodyne"))
    query = _bag(folder / "query_drive", Drive(world, "avia", 1, reverse=True))

    print("2. Building the map", flush=True)
    recognizer = Recognizer(build_map(mapping.scans(), mapping.poses("/ground_truth"), folder / "town.hetpr"))
    recognizer.warm_up()
    evaluation = evaluate(recognizer, query.scans(), query.poses("/ground_truth"), query.poses("/odom"))

    if find_spec("rclpy"):
        print("3. Playing the second drive to the node", flush=True)
        _play(recognizer.map.path, query)
    else:
        print("3. rclpy is not installed, so the node cannot run; these answers are offline")
        print(*map(describe, evaluation.answers), sep="\n")

    write_report(folder / "report", evaluation, {"simulated": True, "settings": recognizer.settings.flat()})
    write_plots(folder / "report", evaluation)
    print(f"4. Evaluating offline (simulated)\n{summary(evaluation)}\nThe report is in {folder / 'report'}")


def _bag(path: Path, drive: Drive) -> Bag:
    if not path.exists():
        write_drive(path, drive, custom_msg=False)  # a CustomMsg would need the Livox driver's package
    return Bag(path)


def _play(map_path: Path, bag: Bag) -> None:
    from ..ros.player import running_node

    topics, truth, shown = [bag.scans().topic, "/odom"], bag.poses("/ground_truth"), 0
    with running_node({"map": map_path, "topic": topics[0], "odometry": topics[1]}) as player:
        for topic in topics:
            player.advertise(topic, bag.topics[topic].msgtype)
        player.play(bag.messages(*topics))
        player.pause(1.5)
    if not player.poses:
        raise HetprError("the node published no pose; see its messages above")
    for stamp_ns, message in player.poses.items():
        if stamp_ns >= shown + SHOWN_EVERY_NS:
            shown, at = stamp_ns, message.pose.pose.position
            error = np.linalg.norm(truth.at(stamp_ns)[:3, 3] - [at.x, at.y, at.z])
            print(f"{stamp_ns / 1e9:.1f}  x {at.x:7.2f}  y {at.y:7.2f}  {error:.2f} m from the truth")
    print(f"The node published {len(player.poses)} poses in {len(player.answers)} answers")
