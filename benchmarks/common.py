"""Simulated inputs, timing, and the real recordings if they are there."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from hetpr_ros.mapping.from_drive import build_map
from hetpr_ros.maps.map import Map
from hetpr_ros.scans.aggregation import Submap, aggregate
from hetpr_ros.scans.patterns import fills_in
from hetpr_ros.settings import SPARSE_FRAMES, Settings
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import World, town

Rows = Iterator[tuple[Any, ...]]
SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
SEED = 11
HELIPR_SENSORS = ("ouster", "velodyne", "avia", "aeva")


def kept_map(path: Path, drive: Callable[[], Drive], spacing: float = 5.0, share: float = 1.0) -> Map:
    """Return the map of the first `share` of a drive, which is built only once."""
    if not path.exists():
        scans = drive()
        build_map(islice(scans, round(share * len(scans))), scans.truth, path, spacing=spacing)
    return Map(path)


def long_town(work: Path, kilometres: int, sensor: str) -> tuple[World, Map]:
    """Return a town and its map, made from one frame every 5 m."""
    world = town(1000 * kilometres + 1, SEED)
    return world, kept_map(
        work / f"town_{kilometres}km_{sensor}.hetpr", lambda: Drive(world, sensor, speed=50), 3
    )


def submaps(drive: Drive, count: int, settings: Settings | None = None) -> Iterator[Submap]:
    """Yield evenly spread queries."""
    settings = settings or Settings()
    frames = settings.frames(drive.sensor.livox or bool(fills_in(drive.scan(0), drive.scan(1))))
    for last in np.linspace(SPARSE_FRAMES, len(drive) - 1, count).astype(int):
        window = [drive.scan(last - i) for i in reversed(range(frames))]
        yield aggregate(window, drive.odometry, settings)


def median_ms(work: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    times = []
    for item in inputs:
        start = time.process_time()
        work(item)
        times.append(time.process_time() - start)
    return 1e3 * float(np.median(times))


@contextmanager
def one_core() -> Iterator[None]:
    """Keep this process, and those that it starts, on one core."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def shared_recordings() -> Any:
    if not SHARED.is_dir():
        print(f"skipping the real recordings: {SHARED} is absent", file=sys.stderr)
        return None
    sys.dont_write_bytecode = True
    sys.path.append(str(SHARED))
    return import_module("recordings")
