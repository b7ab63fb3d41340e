"""Opening and querying simulated maps of 1, 10 and 100 km, each in a fresh process on one core."""

import time
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from hetpr_ros.geometry.transforms import separation
from hetpr_ros.recognizer import Recognizer
from hetpr_ros.scans.aggregation import Submap
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.support.kernels import Array

from .common import Rows, long_town, one_core, submaps

QUERIES = 60


def run(options: Namespace) -> Rows:
    yield (
        "Map",
        "Places",
        "File, MB",
        "Open, s",
        "Describe + search, ms",
        "Verified, ms",
        "Peak memory, MB",
        "Found",
        "Wrong",
    )
    for kilometres in (1, 10, 100):
        world, site = long_town(options.work, kilometres, "velodyne")
        drive = Drive(world, "avia", 1, reverse=True)
        queries = [(query, drive.truth.at(query.stamp_ns)) for query in submaps(drive, QUERIES)]
        with one_core(), ProcessPoolExecutor(1, get_context("spawn")) as pool:
            figures = pool.submit(_measure, site.path, queries).result()
        yield f"{kilometres} km", len(site), round(site.path.stat().st_size / 1e6), *figures


def _measure(path: Path, queries: list[tuple[Submap, Array]]) -> tuple[object, ...]:
    start = time.perf_counter()
    recognizer = Recognizer(path)
    opening = time.perf_counter() - start
    recognizer.warm_up()
    answers = [(recognizer.recognize_submap(query), truth) for query, truth in queries]
    searches = [
        1e3 * (sum(answer.seconds.values()) - answer.seconds.get("verify", 0)) for answer, _ in answers
    ]
    times = [1e3 * sum(answer.seconds.values()) for answer, _ in answers]
    errors = np.array([separation(answer.pose, truth)[0] for answer, truth in answers if answer.accepted])
    peak_kib = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    found = f"{(errors <= 3).sum()} of {len(queries)}"
    return (
        opening,
        round(np.median(searches)),
        round(np.median(times)),
        round(peak_kib * 1.024e-3),
        found,
        (errors > 3).sum(),
    )
