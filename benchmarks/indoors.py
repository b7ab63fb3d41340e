"""Single queries indoors and among foliage, in simulated worlds that no weight was fitted on."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable
from functools import partial

import numpy as np

from hetpr_ros import Map, Recognizer
from hetpr_ros.geometry.transforms import separation
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import WORLDS

from .common import Rows, kept_map
from .verification import Query, simulated, with_truth

SEEDS = (61, 62, 63)
TIMES = 2  # as many queries of each world as the fit has
# A panoramic map, and narrower or sparser queries: metres of route, speed, the map's LiDAR, and theirs.
PAIRS = {
    "warehouse": (85, 5, "ouster", ("aeva", "avia")),
    "park": (250, 12, "ouster", ("velodyne", "avia", "hemisphere")),
}
PAIR_QUERIES = 30
ON_MAP = 4.0  # m from the mapped route, which takes in a street's other lane


def run(options: Namespace) -> Rows:
    yield "World", "Queries", "On the map", "Found", "Ambiguous, of the rest", "Wrong"
    outcomes = defaultdict(list)
    for seed in SEEDS:
        for kind, lidar_map, queries, _ in simulated(options, seed, TIMES):
            outcomes[kind] += _outcomes(lidar_map, queries)
    for kind, (length, speed, own, sensors) in PAIRS.items():
        world = WORLDS[kind](length, SEEDS[0])
        lidar_map = kept_map(
            options.work / f"{kind}_{own}_{SEEDS[0]}.hetpr", partial(Drive, world, own, speed=speed)
        )
        for sensor in sensors:
            queries = with_truth(Drive(world, sensor, 1, reverse=True, speed=speed / 2), PAIR_QUERIES)
            outcomes[f"{kind}, {sensor} in {own}"] = _outcomes(lidar_map, queries)
    for kind, rows in outcomes.items():
        on_map, found, ambiguous, wrong = np.transpose(rows)
        missed = on_map & ~found
        rest = f"{ambiguous[missed].sum()} of {missed.sum()}"
        yield kind, len(rows), int(on_map.sum()), float(found[on_map].mean()), rest, int(wrong.sum())


def _outcomes(lidar_map: Map, queries: Iterable[Query]) -> list[tuple[bool, ...]]:
    recognizer, rows = Recognizer(lidar_map), []
    for submap, truth in queries:
        answer = recognizer.recognize_submap(submap)
        right = answer.accepted and np.less(separation(answer.pose, truth), (1, 10)).all()
        on_map = np.linalg.norm(lidar_map.route - truth[:3, 3], axis=1).min() < ON_MAP
        rows.append((on_map, right, answer.reason.startswith("ambiguous"), answer.accepted and not right))
    return rows
