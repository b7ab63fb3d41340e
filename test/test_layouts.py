"""One simulated drive, as every driver, recorder and dataset would have stored it."""

from dataclasses import replace
from functools import partial
from heapq import merge

import file_formats as formats
import numpy as np
import pytest
from file_formats import layout, point_cloud, write_cloud, write_matrices
from helpers import turned

from hetpr_ros import Recognizer, Scan, Settings, Trajectory, build_map, open_scans
from hetpr_ros.geometry.transforms import inverse, separation
from hetpr_ros.simulation.recording import pose_messages, scan_messages, write_bag
from hetpr_ros.sources.bags.messages import LIVOX_POINT, POINT_CLOUD
from hetpr_ros.sources.clouds.bin_files import LAYOUTS as BIN_LAYOUTS
from hetpr_ros.sources.poses.pose_files import write_tum

FRAMES, SPACING, SWEEP_NS = range(30, 42), 4.5, 10**8
SETTINGS = Settings(aggregate=1)  # or the Livox layouts would stack their frames
OUSTER = "intensity f4@16 t u4@20 reflectivity u2@24 ring u2@26 ambient u2@28"
LIVOX = "intensity f4@12 tag u1@16 line u1@17"
HESAI = "intensity f4@12 ring u2@16 timestamp f8@18"
NEBULA = "intensity u1@12 return_type u1@13 channel u2@14 azimuth f4@16 distance f4@24 time_stamp u4@28"
AEVA = "intensity f4@16 reflectivity f4@20 velocity f4@24 time_offset_ns i4@28 line_index u1@32"
WIDE = "x f8@0 y f8@8 z f8@16"


def nanoseconds(seconds, stamp_ns):
    return seconds * 1e9


def epoch_seconds(seconds, stamp_ns):
    return seconds + stamp_ns / 1e9


# The record, what its time field holds, and what stands in for a missing return.
DRIVERS = {
    "ouster": (layout(48, f"{OUSTER} range u4@32"), nanoseconds, np.nan),
    "ouster 2020": (layout(48, "intensity f4@16 t u4@20 ring u1@26 noise u2@28 range u4@32"), nanoseconds, 0),
    "velodyne": (layout(22, "intensity f4@12 ring u2@16 time f4@18"), lambda s, _: s - 0.1, np.nan),
    "livox 1": (layout(18, LIVOX), None, 0),
    "livox 2": (layout(26, f"{LIVOX} timestamp f8@18"), lambda s, stamp: s * 1e9 + stamp, 0),
    "livox 2 with extrinsics": (
        layout(26, f"{LIVOX} timestamp f8@18"),
        lambda s, stamp: s * 1e9 + stamp,
        0.7,
    ),
    "hesai": (layout(26, HESAI), epoch_seconds, 0),
    "hesai on its own clock": (layout(26, HESAI), lambda s, stamp: s + stamp / 1e9 - 4e6, 0),
    "robosense xyzi": (layout(16, "intensity f4@12"), None, np.nan),
    "robosense xyzirtf": (layout(27, f"{HESAI} feature u1@26"), epoch_seconds, np.nan),
    "nebula": (layout(32, NEBULA), nanoseconds, 0),
    "gazebo 8": (layout(32, "intensity f4@16 ring u2@24"), None, np.inf),
    "gazebo 9": (layout(18, "intensity f4@12 ring u2@16"), None, -np.inf),
    "helipr aeva": (layout(48, AEVA), nanoseconds, 0),
    "helipr velodyne": (layout(32, "intensity f4@16 ring u2@20 time f4@24"), lambda s, _: s, 0),
    "helipr ouster": (layout(32, OUSTER), nanoseconds, 0),
    "big-endian doubles": (layout(32, "intensity f4@24 t u4@28", WIDE, ">"), nanoseconds, np.nan),
}


@pytest.fixture(scope="module")
def sweeps(revisit):
    """Each frame's stamp, points and point times, thinned for speed."""
    scans = map(revisit.scan, [FRAMES[0] - 1, *FRAMES])
    return [(scan.stamp_ns, *(part[::3] for part in scan.timed_points())) for scan in scans]


@pytest.fixture(scope="module")
def outcome(site, tmp_path_factory):
    """Return the places of a map built from some scans, and the answers to them in another map."""
    recognizer = Recognizer(site, SETTINGS)

    def run(scans, poses):
        built = build_map(scans, poses, tmp_path_factory.mktemp("map") / "m.hetpr", SETTINGS, SPACING)
        return built.poses, list(recognizer.replay(scans, poses, SPACING))

    return run


@pytest.fixture(scope="module")
def check(outcome, sweeps, revisit):
    packed = [("x", "f4"), ("y", "f4"), ("z", "f4"), ("intensity", "f4"), ("time", "f4")]
    expected = {
        timed: outcome([Scan(s[0], filled(packed[: 4 + timed], s)) for s in sweeps[1:]], revisit.truth)
        for timed in (True, False)
    }

    def compare(source, poses=None, timed=True, **hints):
        scans = open_scans(source, **hints)
        (places, answers), (true_places, true_answers) = outcome(scans, scans.poses(poses)), expected[timed]
        np.testing.assert_allclose(places, true_places, atol=1e-4)
        assert len(answers) == len(true_answers) == 3
        for answer, true in zip(answers, true_answers, strict=True):
            assert (answer.accepted, answer.place) == (True, true.place)
            assert separation(answer.pose, true.pose)[0] < 0.05

    return compare


def filled(record, sweep, clock=lambda seconds, _: seconds, miss=None):
    stamp_ns, points, seconds = sweep
    size = len(points) if miss is None else (len(points) // 16 + 9) * 16
    records = np.zeros(size, record)
    for column, name in enumerate("xyz"):
        records[name] = miss or 0
        records[name][: len(points)] = points[:, column]
    for name in records.dtype.names:
        if name in ("intensity", "reflectivity"):
            records[name][: len(points)] = points[:, 3]
        elif name == "t" or "time" in name:
            records[name][: len(points)] = clock(seconds, stamp_ns)
    return records


def recording(sweeps, truth, driver="helipr velodyne"):
    if driver == "custom":
        scans = (Scan(s[0], filled(LIVOX_POINT, s, nanoseconds), "lidar") for s in sweeps[1:])
        clouds = scan_messages(scans, "/points")
    else:
        record, clock, miss = DRIVERS[driver]
        lag = SWEEP_NS * (driver == "velodyne")  # it stamps a sweep at its end
        grids = ((s[0] + lag, filled(record, s, clock, miss).reshape(16, -1)) for s in sweeps[not lag :][:12])
        clouds = ((stamp, "/points", POINT_CLOUD, point_cloud(grid, stamp, 3)) for stamp, grid in grids)
    around = slice(2 * FRAMES[0] - 4, 2 * FRAMES[-1] + 4)
    poses = Trajectory(truth.stamps_ns[around], truth.rows[around])
    return list(merge(pose_messages(poses, "/pose", "map", "lidar"), clouds))


@pytest.mark.parametrize("driver", [*DRIVERS, "custom"])
def test_every_driver(check, sweeps, revisit, tmp_path, driver):
    write_bag(tmp_path / "bag", recording(sweeps, revisit.truth, driver))
    check(tmp_path / "bag", timed=driver == "custom" or DRIVERS[driver][1] is not None)


def split(write, suffix, folder, messages):
    """Write three files, whose names are not in the order of their times."""
    folder.mkdir()
    for name, part in zip(("9", "10", "11"), np.array_split(np.arange(len(messages)), 3), strict=True):
        write(folder / f"part_{name}{suffix}", [messages[i] for i in part])
    return folder


def by_topic(folder, messages):
    folder.mkdir()
    for topic in ("pose", "points"):
        formats.write_ros1(folder / f"{topic}.bag", [m for m in messages if m[1] == f"/{topic}"], "LZ4")
    return folder


def without_metadata(folder, messages):
    (formats.write_ros2(folder, messages, compression="MESSAGE") / "metadata.yaml").unlink()
    return folder


def cut_off(path, messages):
    data = formats.write_mcap(
        path.with_suffix(".mcap"), [*messages, messages[-1]], compression="ZSTD"
    ).read_bytes()
    path.with_suffix(".mcap").write_bytes(data[:-200])
    return path.with_suffix(".mcap")


CONTAINERS = {
    "sqlite3": formats.write_ros2,
    "bare sqlite3 without definitions": lambda path, m: formats.write_humble(path.with_suffix(".db3"), m),
    "compressed files": partial(formats.write_ros2, compression="FILE"),
    "compressed messages without metadata": without_metadata,
    "bare compressed mcap": lambda path, m: formats.compressed(
        formats.write_mcap(path.with_suffix(".mcap"), m)
    ),
    "split mcap with lz4 chunks": partial(split, partial(formats.write_mcap, compression="LZ4"), ".mcap"),
    "mcap without chunks": lambda path, m: formats.write_mcap(
        path.with_suffix(".mcap"), m, use_chunking=False
    ),
    "mcap of ROS 1": lambda path, m: formats.write_mcap(path.with_suffix(".mcap"), m, "ros1"),
    "mcap cut off": cut_off,
    "split ROS 1": partial(split, formats.write_ros1, ".bag"),
    "ROS 1 by topic": by_topic,
    "recorded 55 days later": lambda path, m: formats.write_ros2(
        path, [(t + 4752 * 10**12, *r) for t, *r in m]
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container(check, sweeps, revisit, tmp_path, container):
    driver = "custom" if "definitions" in container else "hesai"
    (tmp_path / "new").mkdir()
    bag = CONTAINERS[container](tmp_path / "new" / "bag", recording(sweeps, revisit.truth, driver))
    check((tmp_path / "new").rename(tmp_path / "café 50% #1") / bag.name)


def write_scans(folder, sweeps, names, record, clock=nanoseconds, encoding="binary"):
    folder.mkdir(parents=True)
    for sweep, name in zip(sweeps[1:], names, strict=False):
        write_cloud(folder / name, filled(record, sweep, clock), encoding)
    return [sweep[0] for sweep in sweeps[1:]]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        (lambda i, stamp: f"{stamp}.pcd", "binary"),
        (lambda i, stamp: f"{stamp // 10**9}.{stamp % 10**9 // 1000:06d}.pcd", "binary_compressed"),
        (lambda i, stamp: f"cloud_{stamp // 10**9}_{stamp % 10**9}.ply", ""),
    ],
)
def test_scans_named_by_their_stamps(check, sweeps, revisit, tmp_path, name, encoding):
    names = [name(i, sweep[0]) for i, sweep in enumerate(sweeps[1:])]
    write_scans(tmp_path / "été 1", sweeps, names, BIN_LAYOUTS["ouster"], encoding=encoding)
    write_tum(tmp_path / "poses.tum", revisit.truth)
    check(tmp_path / "été 1", str(tmp_path / "poses.tum"))


@pytest.mark.parametrize("sensor", ["ouster", "avia", "aeva"])
def test_helipr_records_outside_their_sequence(check, sweeps, revisit, tmp_path, sensor):
    write_scans(tmp_path / "copy", sweeps, [f"{sweep[0]}.bin" for sweep in sweeps[1:]], BIN_LAYOUTS[sensor])
    write_tum(tmp_path / "gt.txt", revisit.truth, nanoseconds=True)
    check(tmp_path / "copy", str(tmp_path / "gt.txt"), layout=sensor)


def test_keyframes_of_sc_lio_sam(check, sweeps, revisit, tmp_path):
    names = [f"{i}.pcd" for i in range(12)]  # 10 comes after 9
    stamps = write_scans(tmp_path / "Scans", sweeps, names, BIN_LAYOUTS["kitti"], encoding="ascii")
    write_matrices(tmp_path / "optimized_poses.txt", revisit.truth.at(stamps))
    (tmp_path / "times.txt").write_text("".join(f"{stamp / 1e9:.6f}\n" for stamp in stamps))
    write_cloud(tmp_path / "cloudGlobal.pcd", np.ones(5, BIN_LAYOUTS["kitti"]))
    check(tmp_path, timed=False)


def test_kitti_with_the_poses_of_its_camera(check, sweeps, revisit, tmp_path):
    sequence, names = tmp_path / "sequences" / "07", [f"{i:06d}.bin" for i in range(12)]
    stamps = write_scans(sequence / "velodyne", sweeps, names, BIN_LAYOUTS["kitti"])
    Tr = turned("zx", [90.4, 89.5], [-0.01, -0.05, -0.29])
    write_matrices(tmp_path / "poses" / "07.txt", Tr @ revisit.truth.at(stamps) @ inverse(Tr))
    (sequence / "calib.txt").write_text(f"P0: {'7 ' * 12}\nTr: {' '.join(map(str, Tr[:3].ravel()))}\n")
    (sequence / "times.txt").write_text("".join(f"{i / 10:e}\n" for i in range(12)))
    check(sequence, timed=False)


def test_mulran_with_the_poses_of_its_vehicle(check, sweeps, revisit, tmp_path):
    names = [f"{sweep[0]}.bin" for sweep in sweeps[1:]]
    write_scans(tmp_path / "sensor_data" / "Ouster", sweeps, names, BIN_LAYOUTS["kitti"])
    stamps, mount = revisit.truth.stamps_ns, turned("z", 179.6654, [1.7042, -0.021, 1.8047])
    write_matrices(tmp_path / "global_pose.csv", revisit.truth.at(stamps) @ inverse(mount), stamps, ",")
    check(tmp_path, timed=False)


def test_a_pose_for_each_message_of_a_bag(check, sweeps, revisit, tmp_path):
    scans = (replace(Scan.from_array(points, stamp), frame_id="lidar") for stamp, points, _ in sweeps[1:])
    write_bag(tmp_path / "bag", scan_messages(scans, "/points"))
    poses = write_matrices(tmp_path / "kitti.txt", revisit.truth.at([sweep[0] for sweep in sweeps[1:]]))
    check(tmp_path / "bag", str(poses), timed=False)
