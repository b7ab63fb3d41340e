"""Each stage on one core and a simulated map of 2,000 places, beside the peers."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hetpr_ros.geometry.voxels import downsample
from hetpr_ros.maps.map import Map
from hetpr_ros.methods import create_method
from hetpr_ros.methods.ring_pp import RingPlusPlus
from hetpr_ros.recognizer import Recognizer
from hetpr_ros.scans.aggregation import Submap
from hetpr_ros.scene.levelling import View
from hetpr_ros.settings import Settings
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.sensors import SENSORS
from hetpr_ros.support.kernels import Array
from hetpr_ros.support.progress import progress

from .common import Rows, long_town, median_ms, one_core, shared_recordings, submaps
from .peers import RING_DESCRIBE_PER_OPEN3D, open3d_ms, run_peer

QUERIES, MERGED_QUERIES, MERGED_FRAMES = 100, 30, 20
PLACES_PER_MERGED = 4  # 20 frames at 10 m/s span this many places


def run(options: Namespace) -> Rows:
    yield "Job", "Ours, ms", "Peer", "Peer, ms", "Ratio"
    world, site = long_town(options.work, 10, "ouster")
    drive = Drive(world, "ouster", 2)
    with one_core():
        yield from _single_scans(drive)
        queries = list(submaps(drive, QUERIES))
        yield from _scan_context(site, queries, options)
        yield from _ring(site, queries, options)
        yield from _merged(
            site, list(submaps(drive, MERGED_QUERIES, Settings(aggregate=MERGED_FRAMES))), options
        )
        recognizer = Recognizer(site)
        for sensor in SENSORS:
            drive = Drive(world, sensor, 1)
            frames = MERGED_FRAMES if drive.sensor.livox else 1
            firsts = np.linspace(0, len(drive) - frames, MERGED_QUERIES).astype(int)
            windows = ([drive.scan(first + i) for i in range(frames)] for first in firsts)
            ours = median_ms(
                lambda window, odometry=drive.odometry: recognizer.recognize(window, odometry), windows
            )
            yield _row(f"bev_search, frames to verified pose, {sensor}", ours)


def _row(job: str, ours: float, peer: str = "", theirs: float | None = None) -> tuple[Any, ...]:
    return (job, ours, peer, theirs, theirs / ours) if theirs else (job, ours, "", "", "")


def _single_scans(drive: Drive) -> Rows:
    recordings = shared_recordings()
    kind = "real" if recordings else "simulated"
    scans = (
        recordings.recording("kitti00_dense").clouds
        if recordings
        else [drive.scan(i).points() for i in range(40)]
    )
    open3d = open3d_ms(scans)
    yield _row(
        f"crop and downsample, {kind} scans",
        median_ms(lambda p: downsample(p, 0.2, 100), scans),
        "Open3D",
        open3d,
    )
    views = [View.of(downsample(points, 0.2, 100), None) for points in scans]
    scaled = open3d * RING_DESCRIBE_PER_OPEN3D if open3d and recordings else None
    ours = median_ms(RingPlusPlus(Settings()).describe, views)
    yield _row(f"RING++ describe, {kind} scans", ours, "reference, scaled by Open3D's time", scaled)


def _raw(site: Map, method: str, **own: object) -> Recognizer:
    recognizer = Recognizer(site, Settings(method=method, verify=False).updated({method: own}))
    recognizer.warm_up()
    return recognizer


def _search(recognizer: Recognizer) -> Callable[[Any], Any]:
    return lambda descriptor: recognizer.method.search(descriptor, 1)[0].place


def _peer(command: str | None, site: Map, queries: list[Submap], frames: int = 1) -> dict[str, float]:
    if not command:
        return {}
    places = (site.cloud(place, Settings(aggregate=frames)) for place in range(len(site)))
    return run_peer(command, len(site), places, [query.points for query in queries])


def _scan_context(site: Map, queries: list[Submap], options: Namespace) -> Rows:
    views, peer = (
        [View.of(query.points, None) for query in queries],
        _peer(options.scan_context, site, queries),
    )
    usual, exhaustive = _raw(site, "scan_context"), _raw(site, "scan_context", exhaustive=True)
    ours = median_ms(lambda view: _search(usual)(usual.method.describe(view)), views)
    yield _row("Scan Context describe + search", ours, "C++", peer and peer["describe"] + peer["search"])
    ours = median_ms(_search(exhaustive), map(exhaustive.method.describe, views))
    yield _row("Scan Context exhaustive search", ours, "C++", peer.get("exhaustive"))


def _ring(site: Map, queries: list[Submap], options: Namespace) -> Rows:
    views, peer = [View.of(query.points, None) for query in queries], _peer(options.ring_pp, site, queries)
    usual, exhaustive = _raw(site, "ring_pp"), _raw(site, "ring_pp", shortlist=0)
    yield _row("RING++ describe", median_ms(usual.method.describe, views), "reference", peer.get("describe"))
    descriptors = [usual.method.describe(view) for view in views]
    ours = median_ms(_search(usual), descriptors)
    same = sum(_search(usual)(descriptor) == _search(exhaustive)(descriptor) for descriptor in descriptors)
    job = f"RING++ search (the exhaustive search's top-1 in {same} of {len(views)})"
    yield _row(job, ours, "reference", peer.get("search"))


def _merged(site: Map, queries: list[Submap], options: Namespace) -> Rows:
    commands = {"STD, C++": options.std, "MapClosures, C++": options.map_closures}
    peers = {name: _peer(command, site, queries, PLACES_PER_MERGED) for name, command in commands.items()}
    totals = {name: peer["describe"] + peer["search"] for name, peer in peers.items() if peer}
    size = (
        f"{MERGED_FRAMES} merged frames of {np.median([len(query.points) for query in queries]):.0f} voxels"
    )
    ours = median_ms(_raw(site, "bev_search").recognize_submap, queries)
    for name, total in totals.items() or [("", None)]:
        yield _row(f"bev_search level + describe + search, {size}", ours, name, total)

    method, clouds, index = create_method(Settings(method="std")), _CountedOnce(site), defaultdict(list)
    for name, array in method.build(clouds):
        index[name].append(array)
    method.load(clouds, index)
    views = [clouds.view_of(query.points) for query in queries]
    ours = median_ms(lambda view: method.search(method.describe(view), 1), views)
    yield _row("STD describe + search, the same", ours, "C++", totals.get("STD, C++"))
    kib = sum(array.nbytes for series in index.values() for array in series) / len(site) / 1024
    yield _row("STD memory per place, in KiB", kib, "C++", peers["STD, C++"].get("kib_per_place"))


class _CountedOnce:
    """A map's merged clouds as the peer gets them, in which each point counts once."""

    def __init__(self, site: Map) -> None:
        self.header, self._site = {"counted": True, "livox": False}, site

    def views(self, _: Settings) -> Iterator[tuple[View, Array]]:
        for place in progress(range(len(self._site)), "describing places"):
            points = self._site.cloud(place, Settings(aggregate=PLACES_PER_MERGED))
            yield self.view_of(points), self._site.poses[place]

    @staticmethod
    def view_of(points: Array) -> View:
        view = View.of(points, None)
        view.points[:, 3] = 1
        return view
