import html
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import merged_cloud, still_cloud, write_pcd
from rosbags.convert import convert

from hetpr_ros import Bag, Map, Trajectory
from hetpr_ros.simulation.recording import pose_messages, scan_messages, write_bag
from hetpr_ros.sources.poses.pose_files import write_tum


def position(row):
    return np.array([float(row[axis]) for axis in "xyz"])


def test_build_locate_and_evaluate_agree(hetpr, bags, revisit, read_rows, tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    hetpr("build-map", bags / "map drive", "--poses", "/ground_truth")
    site, table, report = tmp_path / "hetpr" / "map.hetpr", tmp_path / "rows.csv", tmp_path / "report"
    assert f"{len(Map(site))} places" in hetpr("info", site).stdout

    hetpr("locate", site, bags / "query", "--odometry", "/odom", "--csv", table)
    assert table.read_text().startswith(
        "query_stamp_ns,map_stamp_ns,score,accepted,x,y,z,qx,qy,qz,qw,reason,code\n"
    )
    rows = read_rows(table)
    assert len(rows) == 12
    for row in rows:
        assert (row["accepted"], row["reason"]) == ("1", "")
        assert np.linalg.norm(position(row) - revisit.truth.at(int(row["query_stamp_ns"]))[:3, 3]) < 0.3

    write_tum(tmp_path / "truth.txt", revisit.truth)
    options = ["--odometry", "/odom", "--truth", tmp_path / "truth.txt", "-o", report]
    assert "recall_at_1         1.000" in hetpr("evaluate", site, bags / "query", *options).stdout
    assert (report / "queries.csv").read_text() == table.read_text()
    results = json.loads((report / "results.json").read_text())
    assert [results[name] for name in ("recall_at_5", "auc", "max_f1", "average_precision")] == pytest.approx(
        [1] * 4
    )
    assert (results["wrong_accepts"], results["settings"]["method"]) == (0, "bev_search")
    for picture in ("precision_recall.png", "trajectory.png"):
        assert (report / picture).read_bytes().startswith(b"\x89PNG")


def test_the_truth_changes_no_answer(hetpr, site, bags, revisit, tmp_path):
    rows = revisit.truth.rows.copy()
    rows[:, 1] += 4
    write_tum(tmp_path / "shifted.txt", Trajectory(revisit.truth.stamps_ns, rows))
    for name, truth in (("true", "/ground_truth"), ("shifted", tmp_path / "shifted.txt")):
        hetpr("evaluate", site.path, bags / "query", "--truth", truth, "--spacing", 40, "-o", tmp_path / name)
    assert (tmp_path / "true" / "queries.csv").read_text() == (
        tmp_path / "shifted" / "queries.csv"
    ).read_text()
    results = json.loads((tmp_path / "shifted" / "results.json").read_text())
    assert results["wrong_accepts"] == results["accepted"] > 0


def test_tiles_and_a_single_scan(hetpr, mapping, revisit, read_rows, tmp_path):
    cloud, tiles = merged_cloud(mapping, every=4), tmp_path / "tiles"
    tiles.mkdir()
    for name, part in (("west.pcd", cloud[:, 0] < 50), ("east.PCD", cloud[:, 0] >= 50)):
        write_pcd(tiles / name, cloud[part])
    hetpr("build-map", tiles, "-o", tmp_path / "site.hetpr")
    points, pose = still_cloud(revisit, 55)
    scan = write_pcd(tmp_path / "scan.pcd", points)
    near = ["--near", pose[0, 3] - 9, pose[1, 3], "--within", 20]
    hetpr("locate", tmp_path / "site.hetpr", scan, *near, "--csv", tmp_path / "row.csv")
    [row] = read_rows(tmp_path / "row.csv")
    assert (row["accepted"], row["map_stamp_ns"]) == ("1", "")
    assert np.linalg.norm(position(row) - pose[:3, 3]) < 0.3


def test_a_ros1_bag_gives_the_same_answers(hetpr, site, bags, tmp_path):
    convert([bags / "query"], tmp_path / "query.bag", None, None, None, "file", None, None, (), (), (), ())
    ros2, ros1 = (
        hetpr("locate", site.path, bag, "--odometry", "/odom", "--spacing", 50).stdout
        for bag in (bags / "query", tmp_path / "query.bag")
    )
    assert ros1 == ros2
    assert "accepted 3 of 3" in ros1


def test_a_simulated_livox_bag_and_a_word_about_missing_odometry(hetpr, site, tmp_path):
    hetpr("simulate", "-o", tmp_path / "avia", "--sensor", "avia", "--length", 25)
    assert "25 x livox_ros_driver2/msg/CustomMsg" in hetpr("info", tmp_path / "avia").stdout
    done = hetpr("locate", site.path, tmp_path / "avia")
    assert "no --odometry" in done.stderr
    assert "accepted 0 of 1" in done.stdout


@pytest.fixture(scope="module")
def faulty(bags, mapping, site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faulty")
    stamp, topic, msgtype, data = next(Bag(bags / "map drive").messages("/velodyne/points"))
    write_bag(
        folder / "polar", [(stamp, topic, msgtype, bytes(data).replace(b"\2\0\0\0x\0", b"\2\0\0\0r\0", 1))]
    )
    write_bag(folder / "two", [m for name in ("/a", "/b") for m in scan_messages([mapping.scan(0)], name)])
    in_world = scan_messages([replace(mapping.scan(0), frame_id="world")], "/cloud_registered")
    write_bag(folder / "registered", [*in_world, *pose_messages(mapping.truth, "/pose", "world", "body")])
    write_tum(folder / "poses.txt", mapping.truth)
    write_tum(folder / "late.txt", Trajectory(mapping.truth.stamps_ns + 6 * 10**9, mapping.truth.rows))
    (folder / "cut.hetpr").write_bytes(site.path.read_bytes()[:100_000])
    (folder / "drive").symlink_to(bags / "map drive")
    return folder


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("build-map drive -o MAP --poses /ground_truth --topic /nope", "choose from /velodyne/points"),
        ("build-map drive -o MAP", "several pose topics"),
        ("build-map two -o MAP --poses poses.txt", "several cloud topics: /a, /b"),
        ("build-map polar -o MAP --poses poses.txt", "no x, y and z"),
        ("build-map drive -o MAP --poses late.txt", "do not cover the scans' times"),
        ("build-map registered -o MAP", "in world, a world frame"),
        ("build-map nowhere -o MAP", "does not exist"),
        ("build-map drive -o poses.txt --poses poses.txt", "is not a map"),
        ("build-map drive -o MAP --voxle 1", "--voxle"),
        ("locate cut.hetpr drive", "truncated"),
        ("locate none.hetpr drive", "hetpr build-map"),
        ("locate MAP drive --method std2", "method is 'std2'"),
        ("locate MAP drive --csv MAP", "is an input"),
    ],
)
def test_bad_input_ends_in_one_line_and_spares_the_map(
    hetpr, faulty, site, tmp_path, monkeypatch, line, words
):
    existing = Path(shutil.copy(site.path, tmp_path))
    monkeypatch.chdir(faulty)
    done = hetpr(*(existing if word == "MAP" else word for word in line.split()), ok=False)
    [message] = done.stderr.splitlines()
    assert words in message
    assert existing.read_bytes() == site.path.read_bytes()
    assert list(tmp_path.iterdir()) == [existing]


def test_names_stay_text_in_the_report_and_the_csv(hetpr, mapping, read_rows, tmp_path):
    sequence, topic = "=1+1 <i>é", "@<script>$x^$"
    scans = scan_messages(map(mapping.scan, range(0, 24, 4)), topic)
    write_bag(tmp_path / sequence, [*scans, *pose_messages(mapping.truth, "/pose", "map", "velodyne")])
    pairs = [{"query": sequence, "map": sequence}]
    config = {"root": ".", "pairs": pairs, "sensors": [topic], "methods": ["scan_context"], "truth": "/pose"}
    (tmp_path / "config.yaml").write_text(json.dumps(config | {"title": topic, "exclude_seconds": 0}))
    hetpr("benchmark", tmp_path / "config.yaml", "-o", tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "<script>" not in page
    assert "<i>" not in page
    assert html.escape(sequence) in page
    for name in ("figures.csv", "queries.csv"):
        row = read_rows(tmp_path / "out" / name)[0]
        assert (row["map_sequence"], row["query_sensor"]) == (f"'{sequence}", f"'{topic}")
