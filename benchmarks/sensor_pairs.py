"""Every simulated LiDAR in every other's map, with changed lane, direction and parked cars."""

from argparse import Namespace
from functools import partial

from hetpr_ros.evaluation.protocol import Evaluation
from hetpr_ros.recognizer import Recognizer
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import WORLDS

from .common import HELIPR_SENSORS, SEED, Rows, kept_map, submaps

# Metres of route, speed, metres between places, and queries.
SCENES = {"town": (1000, 10, 5, 100), "restocked_warehouse": (170, 3, 2, 40)}


def run(options: Namespace) -> Rows:
    yield "World", "Map", *(f"{sensor}: recall@1 / found / wrong" for sensor in HELIPR_SENSORS)
    for kind, (length, speed, spacing, count) in SCENES.items():
        world = WORLDS[kind](length, SEED)
        drives = [Drive(world, sensor, 1, reverse=True, speed=speed) for sensor in HELIPR_SENSORS]
        queries = [(list(submaps(drive, count)), drive.truth) for drive in drives]
        for sensor in HELIPR_SENSORS:
            mapping = partial(Drive, world, sensor, speed=speed)
            site = kept_map(options.work / f"{kind}_{sensor}.hetpr", mapping, spacing)
            recognizer, cells = Recognizer(site), []
            for clouds, truth in queries:
                answers = [recognizer.recognize_submap(cloud) for cloud in clouds]
                figures = Evaluation(site, answers, truth, 1.5 * spacing).figures()
                cells.append("{recall_at_1:.2f} / {found:.2f} / {wrong_accepts}".format(**figures))
            yield kind, sensor, *cells
