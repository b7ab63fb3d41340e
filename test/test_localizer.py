"""A pose for every scan."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from helpers import turned
from rooms import Scene, clutter, line, stamped

from hetpr_ros import Localizer, Prior, Region, Settings, Trajectory
from hetpr_ros.geometry.transforms import inverse, planar, separation
from hetpr_ros.simulation.carry import Carried
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.mesh import box
from hetpr_ros.sources.poses.pose_files import read_poses, write_tum


@pytest.fixture(scope="module")
def carried(revisit):
    drive = Carried(revisit, [*range(20, 45), *range(85, 105)])
    return drive, list(drive)


def errors(estimates, truth):
    return np.array(
        [separation(e.pose, truth.at(e.stamp_ns))[0] if e.localised else np.nan for e in estimates]
    )


@pytest.mark.parametrize("odometry", ["own", "builtin"])
@pytest.mark.parametrize("method", ["bev_search", "ring_pp"])
def test_a_robot_is_found_kept_and_found_again_after_a_carry(site, carried, odometry, method):
    drive, scans = carried
    localizer = Localizer(site, Settings(method=method))
    estimates = list(localizer.replay(scans, drive.odometry if odometry == "own" else None))
    off = errors(estimates, drive.truth)
    assert np.nanmax(off) < (0.15 if odometry == "own" else 0.9)
    assert np.nanmedian(off) < 0.04
    assert np.isfinite(off[[*range(10, 25), *range(36, 45)]]).all()
    assert sum(e.relocalised for e in estimates) == 2
    assert sum(e.search is not None for e in estimates[10:25]) <= 1


def test_the_builtin_odometry_starts_afresh_after_a_carry(site, world):
    drive = Carried(Drive(world, "avia", 1, speed=3), [*range(30, 50), *range(200, 212)])
    off = errors(Localizer(site).replay(drive), drive.truth)
    assert (off[22:] < 0.1).all()


def test_a_carry_along_a_bare_wall_is_not_taken_for_a_slip(tmp_path):
    scene = Scene([box([0, 0, 0], [80, 8, 3]), *clutter(2, 6, (-38, -32), (-2.8, 2.8))])
    lidar_map = scene.mapped(line((-36, 0, 0.8), (10, 0, 0.8), 1), tmp_path)
    believed = line((-35, 0.3, 0.8), (-20, 0.3, 0.8), 0.5)
    truth = [*believed[:-1], planar(np.radians(5), -5, 0.6, 0.8)]
    *_, before, after = Localizer(lidar_map).replay(scene.scans(truth, reach=9), stamped(believed))
    assert (before.localised, after.code) == (True, "carried")


def test_no_estimate_depends_on_a_later_scan(site, carried):
    drive, scans = carried
    early = drive.odometry.stamps_ns <= scans[30].stamp_ns
    cut = Trajectory(drive.odometry.stamps_ns[early], drive.odometry.rows[early])
    whole, part = (
        list(Localizer(site).replay(scans, drive.odometry)),
        list(Localizer(site).replay(scans[:30], cut)),
    )
    np.testing.assert_allclose(errors(part, drive.truth), errors(whole[:30], drive.truth), atol=1e-9)


def test_searches_in_a_thread_lead_to_the_same_poses(site, carried):
    drive, scans = carried
    with ThreadPoolExecutor(1) as pool:
        localizer, estimates = Localizer(site, searcher=pool), []
        for scan in scans:
            estimates.append(localizer.update(scan, drive.odometry))
            pool.submit(int).result()
    off = errors(estimates, drive.truth)
    assert (np.nanmax(off) < 0.15, np.isfinite(off).sum() >= 38) == (True, True)


@pytest.mark.parametrize(("covered", "anew"), [(2, False), (14, True)])
def test_a_covered_sensor_is_lost_at_once(site, revisit, covered, anew):
    scans = [revisit.scan(frame) for frame in range(30, 56)]
    scans[5 : 5 + covered] = [replace(scan, records=scan.records[:0]) for scan in scans[5 : 5 + covered]]
    estimates = list(Localizer(site).replay(scans, revisit.odometry))
    assert {(e.status, e.code, e.pose) for e in estimates[5 : 5 + covered]} == {("lost", "blind", None)}
    assert errors(estimates, revisit.truth)[-1] < 0.1
    assert any(e.relocalised for e in estimates[5:]) == anew


def test_a_scan_out_of_order_gets_no_pose_and_does_no_harm(site, revisit):
    estimates = list(Localizer(site).replay(map(revisit.scan, [30, 31, 33, 32, 34]), revisit.odometry))
    assert [e.code for e in estimates[2:]] == ["", "out_of_order", ""]


def test_a_wrong_prior_is_overruled(site, revisit):
    localizer = Localizer(site)
    localizer.add_prior(Prior(site.poses[2]))
    localizer.add_prior(Region([9000, 0], 5))
    off = errors(localizer.replay(map(revisit.scan, range(70, 76)), revisit.odometry), revisit.truth)
    assert off[-1] == pytest.approx(0, abs=0.1)
    assert np.nanmax(off) < 0.15


@pytest.mark.parametrize("prior", [None, Prior(planar(0.15, -7, 0.8, 3.9)), Region([-8, 0, 4], 2)])
def test_only_a_prior_chooses_between_like_floors(tmp_path, prior):
    scene = Scene(
        [
            part
            for z in (0, 3)
            for part in (box([0, 0, z], [24, 14, 2.7]), *clutter(4, 14, (-10, 10), (-5, 5), z))
        ]
    )
    lidar_map = scene.mapped([pose for z in (0.8, 3.8) for pose in line((-9, 0, z), (9, 0, z), 1)], tmp_path)
    truth, localizer = line((-8, 0.3, 3.8), (6, 0.3, 3.8), 0.7), Localizer(lidar_map)
    if prior:
        localizer.add_prior(prior)
    off = errors(localizer.replay(scene.scans(truth), stamped(truth)), stamped(truth))
    assert (off < 0.1).all() if prior else np.isnan(off).all()


@pytest.fixture(scope="module")
def corridor(tmp_path_factory):
    """A furnished room, and 90 m of bare corridor."""
    walls = [box([30, 0, 0], [120, 16, 3]), *(box([45, 4.7 * side, 0], [90, 6.6, 3]) for side in (1, -1))]
    scene = Scene(walls + clutter(2, 22, (-28, -3), (-5, 5)))
    return scene, scene.mapped(line((-25, 0, 0.6), (85, 0, 0.6), 1.2), tmp_path_factory.mktemp("corridor"))


def test_in_a_bare_corridor_the_walls_hold_and_the_variance_grows_along_them(corridor):
    (scene, lidar_map), truth = corridor, line((-20, 0.3, 0.6), (45, 0.3, 0.6), 0.7)
    wheels = [np.eye(4)]
    for before, after in pairwise(truth):
        wheels.append(wheels[-1] @ planar(0.0008, 1.008 * (inverse(before) @ after)[0, 3]))
    estimates = list(Localizer(lidar_map).replay(scene.scans(truth, reach=20), stamped(wheels)))
    assert all(e.localised for e in estimates[3:])
    offsets = np.abs([(e.pose - pose)[:2, 3] for e, pose in zip(estimates[3:], truth[3:], strict=True)])
    sigmas = np.sqrt([np.diag(e.covariance)[:2] for e in estimates[3:]])
    assert offsets[:, 1].max() < 0.05
    assert (offsets[:, 0] < 3 * sigmas[:, 0]).mean() > 0.95
    assert sigmas[-1, 0] > 5 * max(sigmas[5, 0], sigmas[-1, 1])


def test_spinning_wheels_do_not_move_the_pose(corridor):
    (scene, lidar_map), way = corridor, line((-22, 0.3, 0.6), (-5, 0.3, 0.6), 0.5)
    truth = way[:10] + [way[9]] * (len(way) - 10)
    off = errors(Localizer(lidar_map).replay(scene.scans(truth), stamped(way)), stamped(truth))
    assert np.nanmax(off) < 0.15
    assert np.isfinite(off).mean() > 0.85


def test_the_command_writes_a_row_for_each_scan_and_scores_them(
    hetpr, read_rows, site, bags, revisit, tmp_path
):
    elsewhere = planar(1.0, 40, -7) @ revisit.truth.at(revisit.truth.stamps_ns)
    write_tum(truth := tmp_path / "truth.tum", Trajectory.from_matrices(revisit.truth.stamps_ns, elsewhere))
    command = "track", site.path, bags / "query", "--odometry", "/odom", "--truth", truth
    assert "--align-truth" in hetpr(*command).stderr
    done = hetpr(*command, "--align-truth", "--csv", tmp_path / "rows.csv", "--tum", tmp_path / "poses.tum")
    figures = dict(row.split(maxsplit=1) for row in done.stdout.splitlines())
    assert (float(figures["held"]) > 0.95, figures["wrong"]) == (True, "0")
    rows = read_rows(tmp_path / "rows.csv")
    assert ",".join(rows[0]) == "stamp_ns,status,x,y,z,qx,qy,qz,qw,sigma_x,sigma_y,sigma_z,sigma_yaw,reason"
    assert [int(row["stamp_ns"]) for row in rows] == revisit.truth.stamps_ns[:-1:2].tolist()
    poses = read_poses(tmp_path / "poses.tum")
    assert separation(poses.at(poses.stamps_ns[50]), revisit.truth.at(poses.stamps_ns[50]))[0] < 0.05
    assert (tmp_path / "rows.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--plot", "p.png"], "add --truth"),
        (["--no-verify"], "verified"),
        (["--start", 1, 2, "nan", 4], "number"),
    ],
)
def test_the_command_refuses_flags_that_it_cannot_honour(hetpr, site, bags, flags, words):
    assert words in hetpr("track", site.path, bags / "query", *flags, ok=False).stderr


def test_odometry_that_knows_no_tilt_gives_no_pose_with_a_wrong_one(corridor):
    (scene, lidar_map), way = corridor, line((-24, 0.3, 0.6), (-6, 0.3, 0.6), 0.5)
    truth = [pose @ turned("y", 5 * np.sin(i)) for i, pose in enumerate(way)]
    estimates = list(Localizer(lidar_map).replay(scene.scans(truth), stamped(way)))
    turns = [separation(e.pose, pose)[1] for e, pose in zip(estimates, truth, strict=True) if e.localised]
    assert len(turns) > 0.8 * len(way)
    assert max(turns) < 1
