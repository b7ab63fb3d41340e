import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import assert_found, write_pcd

torch = pytest.importorskip("torch", reason="PyTorch is an optional extra")

from hetpr_ros import HetprError, Recognizer, Region, Settings, build_map, extend_map
from hetpr_ros.evaluation.matrix.config import read_config
from hetpr_ros.evaluation.matrix.run import run_benchmark
from hetpr_ros.geometry.transforms import planar, separation, transform
from hetpr_ros.methods.logg3d.network.inputs import InputSettings, prepare
from hetpr_ros.methods.logg3d.network.model import Network
from hetpr_ros.methods.logg3d.network.outputs import OutputSettings, Whitening
from hetpr_ros.methods.scan_context import turn_between
from hetpr_ros.scene.levelling import View
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.helipr import write_helipr

LOGG3D = Settings(method="logg3d")


def write_weights(path, seed):
    """Write untrained weights, which are enough to tell a cloud of the map from the others."""
    torch.manual_seed(seed)
    Network(InputSettings(points=300)).save(path)
    return LOGG3D.updated({"weights": str(path)})


@pytest.fixture(scope="module")
def carrier(mapping, tmp_path_factory):
    """A map whose weights file is gone."""
    folder = tmp_path_factory.mktemp("carrier")
    site = build_map(mapping, mapping.truth, folder / "map.hetpr", write_weights(folder / "weights", 0))
    (folder / "weights").unlink()
    return site


def test_an_extended_map_keeps_its_weights(carrier, revisit, tmp_path):
    path = shutil.copy(carrier.path, tmp_path)
    site = extend_map(path, [revisit.scan(50)], revisit.truth, aligned=True)
    before, after = (each.reader.series("logg3d/")["weights"][0] for each in (carrier, site))
    assert (len(site), after.tobytes()) == (len(carrier) + 1, before.tobytes())


def test_the_map_carries_all_that_a_query_needs(carrier):
    recognizer = Recognizer(carrier, LOGG3D)
    assert_found(recognizer.recognize(carrier.cloud(12, LOGG3D)), carrier.poses[12])
    assert [path.name for path in carrier.path.parent.iterdir()] == ["map.hetpr"]
    near_start = recognizer.recognize(carrier.cloud(20, LOGG3D), region=Region(carrier.positions[2], 5))
    assert all(place < 8 for place in near_start.ranking)
    for points in (np.empty((0, 3)), np.ones((1, 3)), np.ones((500, 3)), np.eye(3) * 900):
        assert recognizer.recognize(points).reason.startswith("no match")


def test_the_commands_need_only_the_method(carrier, bags, hetpr, tmp_path):
    path = shutil.copy(carrier.path, tmp_path)
    options = ["--truth", "/ground_truth", "--odometry", "/odom", "--method", "logg3d", "--no-verify"]
    done = hetpr("evaluate", path, bags / "map drive", *options, "--spacing", 40, "-o", tmp_path / "report")
    assert "recall" in done.stdout.lower()


def test_the_node_needs_only_the_method(carrier, mapping):
    from test_node import POINT_CLOUD, play_and_compare

    play_and_compare(carrier, mapping, "logg3d", POINT_CLOUD)


def test_other_weights_never_meet_the_stored_descriptors(carrier, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("hetpr_ros.methods.logg3d.log.handlers", [caplog.handler])
    path, other = shutil.copy(carrier.path, tmp_path), write_weights(tmp_path / "weights", 1)
    method = Recognizer(path, other).method
    [best] = method.search(method.describe(carrier.view(7, other)[0]), 1)
    assert (best.place, best.score, best.confident) == (7, pytest.approx(1, abs=1e-5), True)
    assert "built with other weights" in caplog.text
    assert len(list(tmp_path.glob("*.index"))) == 1
    Recognizer(path, write_weights(tmp_path / "weights", 0))  # the map's own, from another file
    assert len(list(tmp_path.glob("*.index"))) == 1


def test_a_place_is_found_at_each_heading_and_whitened_distances_are_scaled(mapping, tmp_path):
    torch.manual_seed(0)
    network = Network(InputSettings(points=300, clearance=0.4), OutputSettings("mean", 2))
    network.backbone.quieten()
    network.whitening = Whitening(np.zeros(256, np.float32), np.eye(256, dtype=np.float32), np.float32(3))
    network.save(tmp_path / "weights")
    settings = LOGG3D.updated({"weights": str(tmp_path / "weights")})
    site = build_map([mapping.scan(i) for i in (0, 30, 60)], mapping.truth, tmp_path / "map.hetpr", settings)
    method, view = Recognizer(site, LOGG3D).method, site.view(1, LOGG3D)[0]
    reverse = method.describe(View.of(transform(planar(np.pi), view.points), None))
    best, second = method.search(reverse, 2)
    assert best.place == 1
    assert separation(best.T_map_level, site.view(1, LOGG3D)[1] @ planar(np.pi))[1] < 6.1
    stored = network.eval().describe_place(prepare(site.view(second.place, LOGG3D)[0].points, network.inputs))
    assert 1 - second.score == pytest.approx(3 * (1 - max(stored.reshape(2, -1) @ reverse.vector)), rel=0.01)


def test_without_weights_it_says_how_to_train(site, mapping, tmp_path):
    for settings in (LOGG3D, LOGG3D.updated({"weights": str(tmp_path / "none")})):
        with pytest.raises(HetprError, match="hetpr train"):
            Recognizer(site, settings)
        scans = iter(mapping)
        with pytest.raises(HetprError, match="hetpr train"):
            build_map(scans, mapping.truth, tmp_path / "map.hetpr", settings)
        assert next(scans).stamp_ns == mapping.truth.stamps_ns[0]  # before any scan was read
    with pytest.raises(HetprError, match="choose method logg3d"):
        Settings(weights="weights.safetensors")


def test_without_torch_the_rest_works_and_logg3d_says_how_to_install(site, tmp_path):
    code = f"""
import sys
sys.modules["torch"] = None
from hetpr_ros import Recognizer
from hetpr_ros.cli import main
Recognizer({str(site.path)!r})
for line in (["train", "drive"], ["import-weights", "a", "-o", "b"]):
    assert main(line) == 1
assert main(["locate", *sys.argv[1:], "--method", "logg3d"]) == 1
"""
    scan = write_pcd(tmp_path / "scan.pcd", np.ones((5, 3)))
    done = subprocess.run([sys.executable, "-c", code, site.path, scan], capture_output=True, text=True)
    assert done.stderr.count("pip install '.[torch]'") == 3, done.stderr


@pytest.mark.parametrize("degrees", [360, 120])
@pytest.mark.parametrize("yaw", [0, 1.0, 3.0, -2.0])
def test_the_yaw_comes_from_the_two_clouds(site, yaw, degrees):
    place = site.cloud(12, LOGG3D)
    query = transform(planar(-yaw, 0.5, 0.5), place)
    query = query[np.abs(np.degrees(np.arctan2(query[:, 1], query[:, 0]))) <= degrees / 2]
    assert separation(turn_between(View.of(query, None), View.of(place, None), 1), planar(yaw))[1] < 6.1


def test_the_benchmark_takes_weights_and_notices_new_ones(world, tmp_path):
    write_helipr(tmp_path / "A", Drive(world, "velodyne", speed=50))
    shutil.copytree(tmp_path / "A", tmp_path / "B")
    values = {"root": ".", "pairs": [{"query": "A", "map": "B"}], "sensors": ["Velodyne"]}
    (tmp_path / "config.yaml").write_text(json.dumps(values | {"methods": ["logg3d"]}))
    with pytest.raises(HetprError, match="hetpr train"):
        run_benchmark(read_config(tmp_path / "config.yaml", None), tmp_path / "cache")
    assert not (tmp_path / "cache").exists()
    (tmp_path / "config.yaml").write_text(json.dumps(values | {"methods": ["scan_context"]}))
    scores = []
    for seed in (0, 1):
        write_weights(tmp_path / "weights", seed)
        config = read_config(tmp_path / "config.yaml", None, tmp_path / "weights")
        _, (cell, result) = run_benchmark(config, tmp_path / "cache").items()
        assert cell.method == "logg3d"
        scores.append([answer.score for answer in result.answers])
    assert scores[0] != scores[1]
