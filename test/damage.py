"""Reads seeded damage under a memory cap, in a process of its own so that a crash is seen as one.

Usage: damage.py KIND CASES FOLDER. Prints how the truncations and the bit flips ended, as JSON.
"""

import json
import resource
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from file_formats import layout, point_cloud, write_las
from laspy.vlrs.known import WktCoordinateSystemVlr

from hetpr_ros import HetprError, Map, Recognizer, Scan, Settings, Trajectory, build_map, read_cloud
from hetpr_ros.scans.aggregation import aggregate
from hetpr_ros.simulation.recording import scan_messages
from hetpr_ros.sources.bags.messages import LIVOX_POINT, POINT_CLOUD, decode_scan

MEMORY = 2 << 30
WKT = WktCoordinateSystemVlr('PROJCS["UTM",UNIT["metre",1]]')
RELEASED = sorted((Path(__file__).parent / "data").glob("format_*.hetpr"))[-1]


def map_reader(folder, sidecar):
    """Return a file's bytes, and a function that answers a query with other bytes in their place."""
    sample, own = Map(RELEASED), Settings(method="scan_context", max_range=35, voxel=0.3)
    scans = map(Scan.from_array, sample.stored_clouds(), sample.stamps_ns)
    poses = Trajectory.from_matrices(sample.stamps_ns, sample.poses)
    path = build_map(scans, poses, folder / "site.hetpr", own).path
    settings = (
        replace(own, method="ring_pp") if sidecar else own
    )  # descriptors for others are kept beside the map
    points = Recognizer(path, settings).map.cloud(1, Settings())[::2]
    [target] = folder.glob("*.index" if sidecar else "*.hetpr*")

    def read(data):
        target.unlink()
        target.write_bytes(data)
        answer = Recognizer(path, settings).recognize(points)
        return answer.reason, answer.ranking, answer.score, answer.pose.tolist()

    return target.read_bytes(), read


def message_reader(custom):
    records = np.zeros(
        24, LIVOX_POINT if custom else layout(26, "intensity f4@12 ring u2@16 timestamp f8@18")
    )
    for name in records.dtype.names:
        records[name] = np.arange(24) * {"offset_time": 4e6, "timestamp": 0.004, "tag": 0}.get(name, 1)
    [(_, _, msgtype, data)] = scan_messages([Scan(0, records, "lidar")], "/points")
    assert (msgtype != POINT_CLOUD) == custom

    def read(data):
        scan = decode_scan(data, msgtype)
        points, seconds = scan.timed_points()
        assert np.isfinite(points).all()
        assert seconds is None or np.abs(seconds).max() < 2
        return aggregate([scan], None, Settings()).points.tolist()

    return data if custom else point_cloud(records.reshape(4, 6), 0), read


def survey_reader(path):
    data = write_las(path, np.random.default_rng(0).uniform(0, 50, (300, 3)), records=[WKT]).read_bytes()

    def read(data):
        path.write_bytes(data)
        return read_cloud(path).tolist()

    return data, read


def damaged(data, cases):
    """Yield truncations, then bit flips. A third of them go near each end, where the structure is."""
    rng, edge = np.random.default_rng(0), min(len(data) // 3, 2500)
    spans = [(0, len(data)), (0, edge), (len(data) - edge, len(data))]
    for case in range(2 * cases):
        at = int(rng.integers(*spans[case % 3]))
        flipped = bytes([data[at] ^ 1 << int(rng.integers(8))])
        yield ("cut", data[:at]) if case < cases else ("flip", data[:at] + flipped + data[at + 1 :])


def main(kind, cases, folder):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    if kind in ("map", "index"):
        data, read = map_reader(Path(folder), kind == "index")
    elif kind in ("las", "laz"):
        data, read = survey_reader(Path(folder, f"survey.{kind}"))
    else:
        data, read = message_reader(kind == "CustomMsg")
    sound, ends, slowest = read(data), Counter(), 0.0
    for how, copy in damaged(data, int(cases)):
        start = time.perf_counter()
        try:
            ends[f"{how} {'same' if read(copy) == sound else 'changed'}"] += 1
        except HetprError as error:
            ends[f"{how} {'refused' if '; ' in str(error) else 'without remedy'}"] += 1
        slowest = max(slowest, time.perf_counter() - start)
    print(json.dumps({"ends": ends, "slowest": slowest}))


if __name__ == "__main__":
    main(*sys.argv[1:])
