import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from rosbags.rosbag1 import Writer

from hetpr_ros import HetprError, Trajectory, open_scans
from hetpr_ros.evaluation.matrix.config import Config, Pair, read_config
from hetpr_ros.evaluation.matrix.run import run_benchmark
from hetpr_ros.settings import METHODS
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.helipr import write_helipr
from hetpr_ros.simulation.recording import store, write_drive
from hetpr_ros.simulation.worlds import STEP, bridge, town
from hetpr_ros.sources.bags.messages import LIVOX_TYPES
from hetpr_ros.sources.helipr import truth_file
from hetpr_ros.sources.poses.pose_files import read_poses, write_tum

SENSORS = ["Velodyne", "Avia"]
ODD = "=<b>Town01"  # must stay text in a page and in a spreadsheet
PAIRS = [{"query": ODD, "map": "Town03"}, {"query": "Bridge02", "map": "Bridge03"}]


def drives():
    worlds = {"town": town(80, 5), "bridge": bridge(55, 0)}
    for pair, world in zip(PAIRS, worlds.values(), strict=True):
        for number, sequence in ((2, pair["query"]), (0, pair["map"])):
            for sensor in SENSORS:
                yield sequence, sensor, Drive(world, sensor.lower(), number, speed=16)


def configure(folder, **values):
    (folder / "config.yaml").write_text(json.dumps({"pairs": PAIRS, "sensors": SENSORS} | values))
    return folder / "config.yaml"


def figures(folder):
    cells = json.loads((folder / "results.json").read_text())["cells"]
    return [{name: value for name, value in cell.items() if name != "timings_ms"} for cell in cells]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("dataset")
    for sequence, _, drive in drives():
        write_helipr(root / sequence, drive)
    return root


@pytest.fixture(scope="module")
def report(dataset, hetpr, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    hetpr("benchmark", configure(folder), "--root", dataset, "-o", folder)
    return folder


def test_the_report_holds_every_cell_and_stands_alone(report, read_rows):
    cells, page = figures(report), (report / "report.html").read_text()
    assert len(cells) == len(read_rows(report / "figures.csv")) == 2 * len(METHODS) * 4
    in_town = [cell for cell in cells if cell["map_sequence"] == "Town03"]
    assert all(cell["recall_at_1"] == 1 for cell in in_town if cell["method"] == "bev_search")
    assert all(c["recall_at_1"] > 0.8 for c in in_town if c["map_sensor"] == c["query_sensor"] == "Velodyne")
    assert all(cell["recall_at_n"][0] == cell["recall_at_1"] for cell in cells)
    assert page.count("<img") == page.count('src="data:image/png') == len(list(report.glob("*.png"))) == 12
    assert "true relative motion" in page
    assert "<b>" not in page
    assert {row["query_sequence"] for row in read_rows(report / "queries.csv")} == {f"'{ODD}", "Bridge02"}


def test_bags_on_two_jobs_give_the_same_figures(report, hetpr, tmp_path):
    for sequence, sensor, drive in drives():
        write_drive(tmp_path / sequence / sensor, drive)
    config = configure(tmp_path, root=".", source="{sequence}/{sensor}", topic="/{sensor_lower}/points")
    hetpr("benchmark", config, "-o", tmp_path / "out", "--jobs", 2)
    assert figures(tmp_path / "out") == figures(report)


def test_a_dask_cluster_gives_the_same_figures(report, dataset, hetpr, tmp_path):
    distributed = pytest.importorskip("distributed", reason="Dask is an optional extra")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        options = ["--root", dataset, "-o", tmp_path, "--scheduler", cluster.scheduler_address]
        hetpr("benchmark", configure(tmp_path), *options)
    assert figures(tmp_path) == figures(report)


def test_a_killed_run_resumes(report, dataset, hetpr, tmp_path):
    line = ["benchmark", configure(tmp_path), "--root", dataset, "-o", tmp_path]
    with subprocess.Popen([sys.executable, "-m", "hetpr_ros", *line]) as first:
        while first.poll() is None and len(list(tmp_path.glob("cache/*.hetpr"))) < 4:
            time.sleep(0.05)
        first.kill()
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/*.hetpr")}
    assert kept
    assert not (tmp_path / "results.json").exists()
    hetpr(*line)
    assert figures(tmp_path) == figures(report)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert not list(tmp_path.glob("cache/.*"))


@pytest.fixture
def small(dataset, tmp_path):
    for name in (ODD, "Town03"):
        shutil.copytree(dataset / name, tmp_path / name)
    return Config(tmp_path, [Pair(ODD, "Town03")], ["Velodyne"], ["ring_pp"])


def test_a_changed_input_is_not_served_stale_and_the_true_pose_changes_no_answer(small):
    [before] = run_benchmark(small, small.root / "cache").values()
    file = truth_file(small.root / ODD, "Velodyne")
    truth, stat = read_poses(file), file.stat()
    write_tum(file, Trajectory(truth.stamps_ns, truth.rows + np.eye(7)[1] * 512), nanoseconds=True)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    [after] = run_benchmark(small, small.root / "cache").values()
    assert before.outcomes.revisit.all()
    assert not after.outcomes.revisit.any()
    assert [answer.place for answer in after.answers] == [answer.place for answer in before.answers]


def test_a_changed_setting_reuses_the_clouds_and_not_the_answers(small):
    [before] = run_benchmark(small, small.root / "cache").values()
    changed = replace(small, settings=small.settings.updated({"ring_pp.max_z": 4}))
    [after] = run_benchmark(changed, small.root / "cache").values()
    assert before.answers[0].score != after.answers[0].score
    assert len(list(small.root.glob("cache/*.hetpr"))) == len(list(small.root.glob("cache/*.queries"))) == 1


@pytest.mark.parametrize(
    ("missing", "words"),
    [("", "no sequence"), ("LiDAR/Velodyne", "no scans of Velodyne"), ("LiDAR_GT", "no pose file")],
)
def test_what_is_missing_is_reported_before_any_work(small, missing, words):
    shutil.rmtree(small.root / "Town03" / missing)
    with pytest.raises(HetprError, match=words):
        run_benchmark(small, small.root / "cache")
    assert not (small.root / "cache").exists()


def test_loop_closure_counts_only_places_long_passed(tmp_path):
    world = town(120, 5)
    angles = np.arange(0, 200, STEP) / 25  # a lap and a quarter of a 157 m circle
    circle = world.route[120] + 25 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    write_helipr(tmp_path / "Loop", Drive(replace(world, route=circle, kerb=0), "velodyne", speed=20))
    config = Config(
        tmp_path, [Pair("Loop", "Loop")], ["Velodyne"], ["bev_search", "scan_context"], exclude_seconds=6
    )
    for result in run_benchmark(config, tmp_path / "cache").values():
        assert 3 <= result.outcomes.revisit.sum() <= 6
        assert result.outcomes.recall_at(1) >= 0.75
        assert all(a.stamp_ns - a.place_stamp_ns >= 6e9 for a in result.answers if a.ranking)


def test_the_shipped_protocol_is_the_default_one(tmp_path):
    config = read_config(Path("helipr"), tmp_path)
    assert Pair(query="Bridge02", map="Bridge03") in config.pairs
    assert config == Config(tmp_path.resolve(), config.pairs, title=config.title)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"radious": 5}, "unknown key 'radious'"),
        ({"radius": "7,5"}, "radius is '7,5'"),
        ({"pairs": ["a"]}, "pairs must"),
        ({"methods": ["sc"]}, "method is 'sc'"),
    ],
)
def test_a_bad_configuration_is_refused_by_name(tmp_path, values, words):
    with pytest.raises(HetprError, match=words):
        read_config(configure(tmp_path, **values), tmp_path)


def test_a_helipr_folder_is_a_source_and_so_is_its_players_bag(dataset, hetpr, tmp_path):
    hetpr("build-map", dataset / "Town03", "--topic", "velodyne", "-o", tmp_path / "map")
    msgtype, types = LIVOX_TYPES[0], store().types
    with Writer(tmp_path / "player.bag") as bag:
        link = bag.add_connection("/avia/points", msgtype, typestore=store())
        for scan in list(open_scans(dataset / ODD, "Avia"))[:20]:
            time_field = types["builtin_interfaces/msg/Time"](*divmod(scan.stamp_ns, 10**9))
            header = types["std_msgs/msg/Header"](time_field, "livox_avia")
            empty = store().serialize_ros1(
                types[msgtype](header, 0, 0, 0, np.zeros(3, np.uint8), []), msgtype
            )
            order = ["offset_time", "x", "y", "z", "reflectivity", "tag", "line"]
            points = scan.records[order].astype([(name, scan.records.dtype[name]) for name in order])
            bag.write(
                link,
                scan.stamp_ns,
                bytes(4) + bytes(empty[:-4]) + np.uint32(len(points)).tobytes() + points.tobytes(),
            )
    options = ["--odometry", truth_file(dataset / ODD, "Avia"), "--spacing", 100]
    folder, player = (
        hetpr("locate", tmp_path / "map", source, *options).stdout
        for source in (dataset / ODD / "LiDAR" / "Avia", tmp_path / "player.bag")
    )
    assert folder == player
    assert "accepted 1 of 1" in player


def test_both_aeva_layouts_and_a_cut_file(tmp_path):
    folder = tmp_path / "LiDAR" / "Aeva"
    folder.mkdir(parents=True)
    point = np.float32([1, 2, 3, 40, 0]).tobytes() + bytes(5)
    (folder / "1691936557946849179.bin").write_bytes(point * 29)
    (folder / "1691936557946849180.bin").write_bytes((point + np.float32(9).tobytes()) * 25)
    early, late = (scan.points().tolist() for scan in open_scans(tmp_path))
    assert (early, late) == ([[1, 2, 3, 40]] * 29, [[1, 2, 3, 9]] * 25)
    (folder / "1691936557946849181.bin").write_bytes(point)
    with pytest.raises(HetprError, match="29-byte Aeva records"):
        open_scans(tmp_path)
