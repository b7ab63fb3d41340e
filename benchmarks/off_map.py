"""Simulated queries that must not be accepted, from each LiDAR against each LiDAR's map."""

from argparse import Namespace
from functools import partial

from hetpr_ros.recognizer import Recognizer
from hetpr_ros.settings import METHODS, Settings
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import WORLDS

from .common import HELIPR_SENSORS, SEED, Rows, kept_map, submaps

# Metres mapped, metres driven, and queries per LiDAR. The town's queries come from another town.
SCENES = {"town": (1000, 5000, 500), "bridge": (300, 300, 100), "tunnel": (150, 150, 20)}
BASELINE_SHARE = 10  # the published methods get one query in this many


def run(options: Namespace) -> Rows:
    yield "World", *(f"{method}: accepted" for method in METHODS)
    for kind, (mapped, driven, count) in SCENES.items():
        world, other = WORLDS[kind](mapped, SEED), WORLDS[kind](driven, SEED + 2)
        sites = [
            kept_map(options.work / f"{kind}_{s}.hetpr", partial(Drive, world, s)) for s in HELIPR_SENSORS
        ]
        accepted: dict[str, list[bool]] = {method: [] for method in METHODS}
        for number, sensor in enumerate(HELIPR_SENSORS):
            drive = Drive(other, sensor, 1, reverse=number % 2 == 1)
            for method in METHODS:
                recognizers = [Recognizer(site, Settings(method=method)) for site in sites]
                asked = count if method == METHODS[0] else count // BASELINE_SHARE
                for i, query in enumerate(submaps(drive, asked, recognizers[0].settings)):
                    accepted[method].append(recognizers[i % len(sites)].recognize_submap(query).accepted)
        yield kind, *(f"{sum(answers)} of {len(answers)}" for answers in accepted.values())
