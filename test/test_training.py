import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

torch = pytest.importorskip("torch", reason="PyTorch is an optional extra")

from safetensors.numpy import load_file

from hetpr_ros import HetprError, Trajectory
from hetpr_ros.cli import parser, train
from hetpr_ros.geometry.transforms import planar, transform
from hetpr_ros.methods.logg3d.network.model import load_network, read_tensors, write_tensors
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.helipr import write_helipr
from hetpr_ros.simulation.worlds import town
from hetpr_ros.sources.helipr import truth_file
from hetpr_ros.sources.poses.pose_files import read_poses, write_tum
from hetpr_ros.training.losses import Matches, contrastive_loss, local_loss, match_points, quadruplet_loss
from hetpr_ros.training.recipe import LossSettings, Recipe, TupleSettings, read_recipe
from hetpr_ros.training.records import CHECKPOINT, FORMAT, WEIGHTS, Epoch, Progress
from hetpr_ros.training.tuples import Miner
from hetpr_ros.training.validation import HeldOut
from hetpr_ros.training.whitening import fit_whitening

RECIPE = """
sequences: [Town]
sensors: [Velodyne, Aeva]
epochs: 2
anchors: 2
held_out: 0.15
quiet_start: true
tuples: {positives: 1, negatives: 2, hard: 1}
loss: {match_within: 1.0}
augment: {yaw: 10, shift: 1}
adam: {decay_epochs: 1}
inputs: {points: 128, voxel: 0.5}
"""
# Several runs in one process, as starting one takes longer than they do.
TRAIN_IN_EACH = """
import sys
from hetpr_ros.cli import main
sys.exit(any(main(["train", sys.argv[1], "--device", "cpu", "-o", folder]) for folder in sys.argv[2:]))
"""


def routes(rng, sensors=4, metres=300):
    """Return two winding routes that overlap in space, each driven with several sensors."""
    headings = np.cumsum(rng.normal(0, 0.08, (2, metres)), axis=1)
    paths = np.cumsum(np.stack([np.cos(headings), np.sin(headings), 0 * headings], axis=-1), axis=1)
    positions = paths.repeat(sensors, axis=0).reshape(-1, 3) + rng.normal(0, 0.3, (2 * sensors * metres, 3))
    recordings = np.arange(2 * sensors).repeat(metres)
    return positions, recordings, recordings // sensors


@given(st.integers(0, 2**32), st.sampled_from([0, 3]))
def test_tuples_obey_the_distances_and_draw_positives_across_sensors(seed, hard):
    rng = np.random.default_rng(seed)
    positions, recordings, groups = routes(rng)
    usable, descriptors = rng.random(len(positions)) < 0.9, rng.normal(size=(len(positions), 4))
    miner, across = Miner(positions, groups, usable, TupleSettings(hard=hard)), []
    for anchor in rng.choice(miner.anchors, 25):
        mined = miner.draw(anchor, rng, descriptors)
        members = mined.members
        assert (len(mined.positives), len(mined.negatives), len(set(members))) == (2, 9, 13)
        assert usable[members].all()
        assert len(set(groups[members])) == 1
        metres = cdist(positions[members], positions[members])
        assert metres[0, 1:3].max() <= 7.5
        assert metres[:3, 3:].min() >= 20
        assert metres[-1, 3:-1].min() > 7.5
        paired = miner.paired(mined, rng)
        assert paired[::2] == [mined.anchor, *mined.negatives]
        assert usable[paired].all()
        gaps = np.linalg.norm(positions[paired[::2]] - positions[paired[1::2]], axis=1)
        assert 0 < gaps.min() <= gaps.max() <= 7.5
        likeness = descriptors @ descriptors[mined.anchor]
        assert (likeness[mined.negatives] > np.quantile(likeness, 0.9)).sum() >= hard
        across += list(recordings[mined.positives] != recordings[mined.anchor])
    assert 0.5 < np.mean(across) < 1  # three in four, if each sensor is as likely as the next


def test_a_route_too_short_or_too_sparse_is_refused():
    line, group, usable = np.arange(30.0)[:, None] * [1, 0, 0], np.zeros(30, int), np.ones(30, bool)
    with pytest.raises(HetprError, match="too short"):
        Miner(line, group, usable, TupleSettings()).draw(0, np.random.default_rng(0))
    with pytest.raises(HetprError, match="no cloud has 2 others"):
        Miner(10 * line, group, usable, TupleSettings())


@given(st.integers(0, 2**32))
def test_held_out_ground_is_never_trained_on_and_is_scored(seed):
    rng = np.random.default_rng(seed)
    positions, recordings, groups = routes(rng, sensors=2)
    held = HeldOut(positions, recordings, groups, Recipe())
    same_group = groups[held.clouds, None] == groups[held.trainable]
    assert cdist(positions[held.clouds], positions[held.trainable])[same_group].min() > 7.5
    assert len(set(recordings[held.clouds])) == 4
    waves = positions[held.clouds] / 1000  # their products fall with distance
    assert held.recall(np.hstack([np.cos(waves), np.sin(waves)])) == 1
    assert held.recall(rng.normal(size=(len(waves), 64))) < 0.9


def test_the_quadruplet_loss_of_a_worked_case():
    anchor, positives, other = [0, 0], [[0.1, 0], [0, 0.4]], [1, 0]
    negatives = [[0.5, 0], [0, 0.7], [2, 2]]
    descriptors = torch.tensor([anchor, *positives, *negatives, other])
    # The further positive is at 0.16. From the anchor the negatives are at 0.25, 0.49 and 8, which fall short
    # of 0.66 by 0.41 and 0.17. From the other they are at 0.25, 1.49 and 5, short of 0.46 by 0.21.
    assert quadruplet_loss(descriptors, 2, LossSettings()).item() == pytest.approx(0.41 + 0.17 + 0.21)
    assert quadruplet_loss(descriptors, 2, LossSettings(lazy=True)).item() == pytest.approx(0.41 + 0.21)


def test_the_contrastive_loss_of_a_worked_case():
    descriptors, apart = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0.6, 0.8]]), np.zeros((4, 4), bool)
    assert contrastive_loss(descriptors, apart, 0.5).item() == 0
    # Only the first and the last are compared. Their 0.6 trails their partners' 1 and 0.8 by 0.4 and 0.2.
    apart[0, 3] = apart[3, 0] = True
    wanted = np.log1p(np.exp([-0.4 / 0.5, -0.2 / 0.5])).sum() / 4
    assert contrastive_loss(descriptors, apart, 0.5).item() == pytest.approx(wanted)


def test_whitening_mutes_what_differs_between_views_of_a_place():
    rng, same = np.random.default_rng(0), np.eye(300, dtype=bool)
    places, noise = rng.normal(size=(300, 24)), np.where(np.arange(24) < 3, 5, 0.1)
    first, second, fresh = places + noise * rng.normal(size=(3, 300, 24))
    whitening = fit_whitening(first, second, same, ~same)
    likeness = whitening.apply(fresh) @ whitening.apply(first).T
    assert same[np.arange(300), cdist(fresh, first, "cosine").argmin(axis=1)].mean() < 0.5
    assert same[np.arange(300), likeness.argmax(axis=1)].all()
    accepted = (1 - likeness) * whitening.scale < 0.1
    assert accepted[same].all()
    assert (accepted & ~same).any(axis=1).mean() < 0.05


def test_the_local_loss_of_a_worked_case():
    first = torch.tensor([[0.0], [3.0], [5.5]], requires_grad=True)
    second = torch.tensor([[0.2], [4.0], [2.5]])
    pairs, everyone = np.array([[0, 0], [1, 1]]), (np.arange(3), np.arange(3))
    # The pairs are 0.2 and 1 apart, costing (0 + 0.9) / 2. Nearest to 0 is its own match, so only 3 counts,
    # with 2.5 at 0.5: 1.5 ** 2 / 2. Both 0.2 and 4 are nearest to their matches, which costs nothing.
    assert local_loss(first, second, Matches(pairs, pairs, everyone)).item() == pytest.approx(0.45 + 1.125)
    # With 5.5 as their only candidate, 0.2 is clear of the margin and 4 is at 1.5: (0 + 0.5 ** 2) / 2 / 2.
    fewer = Matches(pairs, pairs, (np.array([2]), np.arange(3)))
    assert local_loss(first, second, fewer).item() == pytest.approx(0.45 + 1.125 + 0.0625)
    assert local_loss(first, second, Matches(pairs[:0], pairs[:0], everyone)).item() == 0
    same = local_loss(first, first.detach()[[0, 0, 2]], Matches(pairs, pairs, (np.arange(3), np.array([1]))))
    assert torch.autograd.grad(same, first)[0].isfinite().all()


def test_points_are_matched_despite_an_error_in_the_true_pose():
    rng = np.random.default_rng(0)
    first, pose = rng.uniform(-10, 10, (800, 4)).astype(np.float32), planar(0.4, 3, -1)
    matches = match_points(first, transform(pose, first)[::-1], planar(0, 0.15) @ pose, 0.1, rng)
    assert {(i, 799 - i) for i in range(800)} <= set(map(tuple, matches.pairs))
    assert len(matches.pairs) < 810
    assert not len(match_points(first, first + 100, np.eye(4), 0.1, rng).chosen)


def test_training_stops_when_recall_has_stalled_and_keeps_the_best():
    recalls = [0.2, 0.6, 0.5, 0.6, 0.4]
    progress = Progress({}, [Epoch(i + 1, 0, 0, 0, 0, recall) for i, recall in enumerate(recalls)])
    assert (progress.best.epoch, progress.stalled) == (4, 3)


def test_the_shipped_recipes():
    recipe, dataset = read_recipe(Path("helipr"))
    assert recipe == Recipe()
    assert dataset.sequences == [[f"{site}04", f"{site}05"] for site in ("DCC", "KAIST", "Riverside")]
    assert len(dataset.sensors) == 4
    assert not any(read_recipe(Path(name))[1].sequences for name in ("drive", "drive_max"))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root, world = tmp_path_factory.mktemp("dataset"), town(120, 5)
    for sensor in ("velodyne", "aeva"):
        write_helipr(root / "Town", Drive(world, sensor, speed=40))
    (root / "recipe.yaml").write_text(f"{RECIPE}root: .\n")
    return root


def run(*arguments):
    train.run(parser().parse_args(["train", "--device", "cpu", *map(str, arguments)]))


def changed(dataset, folder, old="", new=""):
    (folder / "recipe.yaml").write_text(f"{RECIPE.replace(old, new, 1)}root: {dataset}\n")
    return folder / "recipe.yaml"


def progress_of(folder):
    return read_tensors((folder / CHECKPOINT).read_bytes(), FORMAT, "", "")[1]


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    run(dataset / "recipe.yaml", "-o", folder)
    return folder


def test_a_run_leaves_weights_and_curves(trained, read_rows):
    rows = read_rows(trained / "curves.csv")
    assert [row["learning_rate"] for row in rows] == ["0.001", "0.0001"]
    assert all(float(row["local_loss"]) > 0 and 0 <= float(row["held_out_recall"]) <= 1 for row in rows)
    assert (trained / "curves.png").stat().st_size
    assert load_file(trained / WEIGHTS)["decoder.3.blocks.1.second.norm.weight"].any()


def test_a_run_killed_mid_epoch_ends_as_an_unbroken_one(trained, dataset, tmp_path):
    # `trained` has filled the kernel cache. Fresh kernels differ in their last bits, so all runs load it.
    line = [sys.executable, "-c", TRAIN_IN_EACH]
    with subprocess.Popen(
        [*line, changed(dataset, tmp_path, new="checkpoint_seconds: 0"), tmp_path]
    ) as first:
        while first.poll() is None:
            state = (tmp_path / "curves.csv").exists() and progress_of(tmp_path)
            if state and state["epochs"] and state["tuples"]:
                first.kill()
            time.sleep(0.02)
    state = progress_of(tmp_path)
    assert (len(state["epochs"]), state["tuples"] > 0) == (1, True)
    subprocess.run([*line, dataset / "recipe.yaml", tmp_path, tmp_path / "unbroken"], check=True)
    for name in (CHECKPOINT, WEIGHTS):
        np.testing.assert_equal(load_file(tmp_path / name), load_file(tmp_path / "unbroken" / name))
    assert not list(tmp_path.glob(".*"))


def test_two_processes_train_under_torchrun(trained, dataset, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    line = ["-m", "hetpr_ros", "train", dataset / "recipe.yaml", "-o", tmp_path, "--device", "cpu"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-m", *launch, *line], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("epoch 2: quadruplet loss") == 1
    together, alone = (load_file(folder / CHECKPOINT) for folder in (tmp_path, trained))
    assert (together["adam/0/step"], alone["adam/0/step"]) == (2, 4)


@pytest.mark.parametrize(
    ("name", "loss", "shorter"),
    [
        ("drive", "contrastive_loss", {"anchors": 10, "epochs": 2, "spacing": 2.5}),
        ("drive_max", "quadruplet_loss", {"anchors": 15, "epochs": 3}),
    ],
)
def test_the_loss_falls_on_a_bag(bags, tmp_path, read_rows, name, loss, shorter):
    values = read_recipe(Path(name))[0].flat() | shorter | {"inputs.points": 128, "tuples.hard": 0}
    (tmp_path / "drive.yaml").write_text(json.dumps(values))
    run(tmp_path / "drive.yaml", "--source", bags / "map drive", "--poses", "/ground_truth", "-o", tmp_path)
    first, *_, last = (float(row[loss]) for row in read_rows(tmp_path / "curves.csv"))
    assert last < 0.7 * first
    assert bool(load_network((tmp_path / WEIGHTS).read_bytes(), "").whitening) == values["whiten"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
def test_a_run_moves_between_a_gpu_and_a_cpu(dataset, tmp_path, read_rows):
    for epochs, device in enumerate(["cuda", "cpu", "cuda"], 1):
        recipe = changed(dataset, tmp_path, "epochs: 2", f"epochs: {epochs}\nwhiten: {epochs == 3}")
        run(recipe, "-o", tmp_path, "--device", device)
        assert load_file(tmp_path / CHECKPOINT)["adam/0/step"] == 2 * epochs
    assert all(float(row["local_loss"]) > 0 for row in read_rows(tmp_path / "curves.csv"))
    cloud = np.random.default_rng(0).normal(0, 5, (128, 4)).astype(np.float32)
    on_cpu, on_gpu = (load_network((tmp_path / WEIGHTS).read_bytes(), "", own) for own in ("cpu", "cuda"))
    assert on_cpu.whitening
    assert on_cpu.describe(cloud) @ on_gpu.describe(cloud) > 0.9999


def test_settings_newer_than_a_checkpoint_count_as_their_defaults(trained, dataset, tmp_path, capsys):
    shutil.copytree(trained / "cache", tmp_path / "cache")
    tensors, notes = read_tensors((trained / CHECKPOINT).read_bytes(), FORMAT, "", "")
    del notes["basis"]["outputs.pooling"]
    write_tensors(tmp_path / CHECKPOINT, tensors, FORMAT, notes)
    with pytest.raises(HetprError, match=r"outputs\.pooling max, not mean"):
        run(changed(dataset, tmp_path, new="outputs: {pooling: mean}"), "-o", tmp_path)
    run(dataset / "recipe.yaml", "-o", tmp_path)
    assert "all 2 epochs are done" in capsys.readouterr().out


def test_a_run_is_continued_only_as_it_began(trained, dataset, tmp_path):
    before = (trained / CHECKPOINT).read_bytes()
    with pytest.raises(HetprError, match=r"tuples\.negatives 2, not 3"):
        run(changed(dataset, tmp_path, "negatives: 2", "negatives: 3"), "-o", trained)
    shutil.copytree(dataset / "Town", tmp_path / "Moved")
    poses = truth_file(tmp_path / "Moved", "Aeva")
    write_tum(
        poses,
        Trajectory(read_poses(poses).stamps_ns, read_poses(poses).rows + np.eye(7)[0]),
        nanoseconds=True,
    )
    with pytest.raises(HetprError, match="trained with data"):
        run(changed(tmp_path, tmp_path, "Town", "Moved"), "-o", trained)
    assert (trained / CHECKPOINT).read_bytes() == before
    (tmp_path / WEIGHTS).write_text("someone's")
    with pytest.raises(HetprError, match="no checkpoint"):
        run(dataset / "recipe.yaml", "-o", tmp_path)
    assert (tmp_path / WEIGHTS).read_text() == "someone's"


def test_it_stops_early_or_when_the_time_is_up(dataset, tmp_path, capsys):
    recipe = changed(dataset, tmp_path, "epochs: 2\nanchors: 2", "epochs: 40\nanchors: 1\npatience: 1")
    run(recipe, "-o", tmp_path, "--minutes", 0)
    assert "time is up" in capsys.readouterr().out
    assert (tmp_path / WEIGHTS).exists()
    run(recipe, "-o", tmp_path)
    assert "has not risen" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("anchors", "anchor", "did you mean anchors"),
        ("0.15", "0,15", "held_out is '0,15'"),
        ("[Town]", "Town", "must be a list"),
        ("[Town]", "[Town, Village]", "no sequence"),
        ("[Town]", "[Town, [Town]]", "more than once"),
        ("Aeva", "Avia", "no scans of Avia"),
        ("sequences: [Town]", "", "lists no `sequences`"),
        ("hard: 1", "hard: 3", "at most tuples.negatives"),
        ("points: 128", "clearance: 0.4", "needs level clouds"),
        ("1, negatives: 2, hard: 1}\nloss: {", "2}\nloss: {temperature: 0.1, ", "takes pairs"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_work(dataset, tmp_path, old, new, words):
    with pytest.raises(HetprError, match=words):
        run(changed(dataset, tmp_path, old, new), "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()
