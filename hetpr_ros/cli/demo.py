"""`hetpr demo`: a simulated robot wakes up, is found, is carried off and is found again."""

from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..errors import HetprError
from ..evaluation.plots import write_plots, write_track_plot
from ..evaluation.protocol import evaluate
from ..evaluation.report import table_of, write_report
from ..evaluation.tracks import TrackScore
from ..localization.localizer import Localizer
from ..mapping.from_drive import build_map
from ..settings import RIGHT_WITHIN
from ..simulation.carry import Carried
from ..simulation.drive import Drive
from ..simulation.recording import write_drive
from ..simulation.worlds import town
from ..sources.bags.bag import Bag
from .track import announced

LENGTH = 150.0
SEED = 0
FRAMES = [*range(10, 60), *range(105, 150)]  # of the second drive
SHOWN_EVERY_NS = 10**9


def run(arguments: Namespace) -> None:
    folder, world = arguments.output, town(LENGTH, SEED)
    print("1. Simulating a town: a Velodyne maps it. Later a robot with a Livox Avia drives the other way,")
    print("   and is carried 45 m further on the way, which its odometry does not notice", flush=True)
    mapping = _bag(folder / "map_drive", Drive(world, "velodyne"))
    query = _bag(folder / "carried_drive", Carried(Drive(world, "avia", 1, reverse=True), FRAMES))
    truth, odometry = query.poses("/ground_truth"), query.poses("/odom")

    print("2. Building the map", flush=True)
    localizer = Localizer(build_map(mapping.scans(), mapping.poses("/ground_truth"), folder / "town.hetpr"))
    localizer.warm_up()

    print("3. Tracking the robot offline (simulated)", flush=True)
    recognizer, report = localizer.recognizer, folder / "report"
    score = TrackScore(
        recognizer.map, list(announced(localizer.replay(query.scans(), odometry))), truth, RIGHT_WITHIN
    )
    print(table_of(score.figures()))
    evaluation = evaluate(recognizer, query.scans(), truth, odometry)
    write_report(report, evaluation, {"simulated": True, "settings": recognizer.settings.flat()})
    write_plots(report, evaluation)
    write_track_plot(report / "track.png", score)

    if find_spec("rclpy"):
        print("4. Playing the same drive to the node", flush=True)
        _play(recognizer.map.path, query)
    else:
        print("4. rclpy is not installed, so the node cannot run")
    print(f"The report is in {report}")


def _bag(path: Path, drive: Drive | Carried) -> Bag:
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
    print(f"The node published {len(player.poses)} poses for {len(FRAMES)} scans")
