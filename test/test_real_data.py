"""Real recordings, which are not part of the repository."""

import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from hetpr_ros import (
    Localizer,
    Prior,
    Recognizer,
    Scan,
    Trajectory,
    build_map,
    build_map_from_cloud,
    open_scans,
    read_cloud,
)
from hetpr_ros.geometry.transforms import planar, separation, transform
from hetpr_ros.sources.bags.messages import POINT_CLOUD, decode_scan


@pytest.fixture
def recordings(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return import_module("recordings")


def test_a_small_room_is_found_in_a_map_that_has_streets_too(recordings, tmp_path):
    drive = recordings.drive("warsaw_in_out", "map")
    scans, poses = list(map(Scan.from_array, drive.clouds, drive.stamps_ns)), drive.poses
    site = build_map(scans, Trajectory.from_matrices(drive.stamps_ns, poses), tmp_path / "map", spacing=2)
    recognizer = Recognizer(site)
    for frame in (3, 4, 5, 7):
        assert separation(recognizer.recognize(scans[frame]).pose, poses[frame])[0] < 0.3


def test_a_carry_into_a_like_row_of_an_orchard_is_noticed_at_once(recordings, tmp_path):
    last, then = 390, 1285
    mapping, drive = (
        recordings.drive("orchard", "map", "fov70"),
        recordings.drive("orchard", "query", "fov70"),
    )
    near = np.flatnonzero(np.abs(mapping.poses[:, :3, 3] - drive.poses[last, :3, 3]).max(axis=1) < 25)
    scans = [Scan.from_array(mapping.clouds[i], mapping.stamps_ns[i]) for i in near]
    site = build_map(scans, Trajectory.from_matrices(mapping.stamps_ns, mapping.poses), tmp_path / "map")
    order, path, localizer = [*range(last - 11, last + 1), then], [np.eye(4)], Localizer(site)
    for frame in order[1:]:
        path.append(path[-1] @ np.linalg.solve(drive.poses[frame - 1], drive.poses[frame]))
    stamps = drive.stamps_ns[: len(order)]
    localizer.add_prior(Prior(drive.poses[order[0]], 0.5, 5))
    scans = [Scan.from_array(drive.clouds[frame], stamp) for frame, stamp in zip(order, stamps, strict=True)]
    *_, before, after = localizer.replay(scans, Trajectory.from_matrices(stamps, path))
    assert separation(before.pose, drive.poses[last])[0] < 0.2
    assert after.code == "carried"


def helipr(path, record_bytes):
    xyz = np.fromfile(path, [("xyz", "<f4", 3), ("rest", f"V{record_bytes - 12}")])["xyz"]
    return Scan.from_array(xyz).points()


@pytest.mark.parametrize("with_pose", [True, False])
def test_a_real_avia_scan_in_a_map_of_one_aeva_scan(shared, tmp_path, with_pose):
    aeva, avia = (
        helipr(shared / "samples/helipr/aeva.bin", 29),
        helipr(shared / "samples/helipr/avia.bin", 19),
    )
    if with_pose:
        site = build_map(
            [Scan.from_array(aeva)], Trajectory.from_matrices([0], [np.eye(4)]), tmp_path / "map"
        )
    else:
        site = build_map_from_cloud(aeva, tmp_path / "map")
    recognizer = Recognizer(site)
    for yaw in [0, *np.random.default_rng(0).uniform(-np.pi, np.pi, 20)]:
        answer = recognizer.recognize(transform(planar(yaw), avia))
        assert answer.accepted, (yaw, answer.reason)
        assert np.linalg.norm(answer.pose[:2, 3] - [0.1, -0.7]) < 0.3


@pytest.mark.parametrize(("sensor", "count"), [("Avia", 12_320), ("Aeva", 68_301)])
def test_real_helipr_scans(shared, tmp_path, sensor, count):
    (tmp_path / "LiDAR" / sensor).mkdir(parents=True)
    shutil.copy(
        shared / f"samples/helipr/{sensor.lower()}.bin", tmp_path / f"LiDAR/{sensor}/1693000000000000000.bin"
    )
    [scan] = open_scans(tmp_path)
    points, seconds = scan.timed_points()
    assert (len(points), scan.livox) == (count, sensor == "Avia")
    assert 0.05 < np.ptp(seconds) < 0.11


def test_a_recorded_message(shared):
    scan = decode_scan((shared / "samples/clouds/pointcloud2_xyzirt.cdr").read_bytes(), POINT_CLOUD)
    points, seconds = scan.timed_points()
    assert len(points) == 59_422
    assert np.ptp(seconds) == pytest.approx(0.0498, abs=2e-4)


@pytest.mark.parametrize(
    ("name", "count"),
    [("vlp16_mixed_fields.pcd", 14_831), ("bunny.pcd", 397), ("car6.pcd", 10_031), ("source.ply", 64_685)],
)
def test_cloud_files(shared, name, count):
    assert len(read_cloud(shared / "samples/clouds" / name)) == count


def test_the_scoreboard_and_evaluate_agree_on_real_livox_data(
    shared, recordings, hetpr, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    options = ["--recordings", "avia_courtyard", "--bags", tmp_path, "--json", tmp_path / "board.json"]
    subprocess.run([sys.executable, shared / "scoreboard.py", *options], check=True)
    [row] = json.loads((tmp_path / "board.json").read_text())
    assert row["found"] >= 0.85
    assert row["wrong"] == 0

    from hetpr_ros.sources.poses.pose_files import write_tum

    drive, bags = recordings.drive("avia_courtyard", "query"), tmp_path / "avia_courtyard"
    places, queries = recordings.splits()["avia_courtyard"]["spacing"]
    write_tum(tmp_path / "truth.txt", Trajectory.from_matrices(drive.stamps_ns, drive.poses))
    hetpr(
        "build-map",
        bags / "map_wide",
        "-o",
        tmp_path / "map",
        "--poses",
        "/ground_truth",
        "--spacing",
        places,
    )
    options = ["--odometry", "/odom", "--spacing", queries, "--truth", tmp_path / "truth.txt", "-o", tmp_path]
    hetpr("evaluate", tmp_path / "map", bags / "query_wide", *options)
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["revisits"], results["recall_at_1"]) == (row["revisits"], row["recall1"])


def stream(drive):
    scans = [Scan.from_array(c, int(s)) for c, s in zip(drive.clouds, drive.stamps_ns, strict=True)]
    return scans, Trajectory.from_matrices(drive.stamps_ns, drive.poses)


def test_a_carry_into_a_like_street_is_not_taken_for_a_slip(recordings, tmp_path):
    import track_board

    site = build_map(*stream(recordings.drive("kitti00", "map", "fov70")), tmp_path / "map")
    query, order = recordings.drive("kitti00", "query", "fov120"), np.r_[560:575, 154:164]
    estimates = list(Localizer(site).replay(*stream(track_board.played(query, order))))
    off = {
        i: separation(e.pose, query.poses[i])[0] for i, e in zip(order, estimates, strict=True) if e.localised
    }
    assert {574, 163} <= set(off)
    assert max(off.values()) < 3


def test_a_row_of_an_orchard_is_not_taken_for_another(recordings, tmp_path):
    recognizer = Recognizer(build_map(*stream(recordings.drive("orchard", "map")), tmp_path / "map"))
    query, found = recordings.drive("orchard", "query"), 0
    for frame in (*range(195, 207), *range(412, 424)):
        if (answer := recognizer.recognize(query.clouds[frame])).accepted:
            assert separation(answer.pose, query.poses[frame])[0] < 1
            found += 1
    assert found >= 5


def test_a_loop_is_closed_although_the_odometry_slid_along_a_wall(recordings, tmp_path):
    import map_board

    drive = recordings.drive("kitti00", "whole", "fov70")
    site = build_map(stream(drive)[0], None, tmp_path / "map")
    assert map_board.path_error(site.layout.frames.poses, drive.poses) < 3


def test_a_narrow_view_is_held_where_it_faces_what_the_map_never_saw(recordings, tmp_path):
    site = build_map(*stream(recordings.drive("nclt", "map", "fov70")), tmp_path / "map")
    query = recordings.drive("nclt", "query", "fov120")
    scans, odometry = stream(query)
    estimates = Localizer(site).replay(scans[:155], odometry)
    off = [
        separation(e.pose, pose)[0] for e, pose in zip(estimates, query.poses, strict=False) if e.localised
    ]
    assert (len(off) > 130, max(off) < 1) == (True, True)


def test_a_corridor_does_not_contradict_its_own_scans(recordings, tmp_path):
    scans, poses = stream(recordings.drive("warsaw_corridor", "map"))
    recognizer = Recognizer(build_map(scans, poses, tmp_path / "map", spacing=1))
    assert sum(recognizer.recognize(scan).code == "contradicted" for scan in scans) <= 1
