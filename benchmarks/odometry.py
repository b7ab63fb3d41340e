"""What a moving simulated Avia loses with the built-in odometry, or with none, against the true motion."""

from argparse import Namespace
from functools import partial

from hetpr_ros.evaluation.protocol import Evaluation
from hetpr_ros.motion.scan_odometry import scan_odometry
from hetpr_ros.recognizer import Recognizer
from hetpr_ros.settings import SPARSE_FRAMES
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import town

from .common import SEED, Rows, kept_map

LENGTH, EVERY = 1000, 10


def run(options: Namespace) -> Rows:
    yield "Odometry", "Queries", "Recall@1", "Found", "Wrong"
    world = town(LENGTH, SEED)
    recognizer = Recognizer(kept_map(options.work / "town_ouster.hetpr", partial(Drive, world, "ouster")))
    drive = Drive(world, "avia", 1, reverse=True)
    scans = list(drive)
    windows = [scans[last - SPARSE_FRAMES : last] for last in range(SPARSE_FRAMES, len(scans), EVERY)]
    for name, odometry in (("true", drive.truth), ("built-in", scan_odometry(scans)), ("none", None)):
        answers = [recognizer.recognize(window, odometry) for window in windows]
        figures = Evaluation(recognizer.map, answers, drive.truth).figures()
        yield name, *(figures[key] for key in ("queries", "recall_at_1", "found", "wrong_accepts"))
