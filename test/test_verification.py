"""Single queries in places that look alike, or that a sensor sees little of."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_found, turned
from rooms import UPWARD, Scene, clutter, line

from hetpr_ros import Recognizer, Scan, Settings, Trajectory, build_map
from hetpr_ros.geometry.transforms import planar, separation
from hetpr_ros.reasons import UNCONSTRAINED
from hetpr_ros.scans.aggregation import aggregate
from hetpr_ros.scans.windows import query_windows
from hetpr_ros.scene.levelling import Surfaces
from hetpr_ros.settings import METHODS
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.mesh import box
from hetpr_ros.simulation.worlds import WORLDS
from hetpr_ros.verification.verdict import judge


def hall(z=0.0, height=5.0):
    """Return a hall that is the same when turned by 180 degrees."""
    pillars = [box([x, y, z], [0.5, 0.5, height]) for x in (-10, 0, 10) for y in (-4, 4)]
    return [
        box([0, 0, z], [34, 24, height]),
        *pillars,
        *(box([14 * s, -2 * s, z], [6, 4, height]) for s in (1, -1)),
    ]


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    scene = Scene(hall() + clutter(1, 18, (-9, 9), (-11, -1, 1, 11)))
    return scene, Recognizer(
        scene.mapped(line((-15, -8, 0.7), (15, -8, 0.7), 0.8), tmp_path_factory.mktemp("hall"))
    )


def test_the_far_side_of_a_symmetric_hall_is_found_and_not_flipped(furnished):
    scene, recognizer = furnished
    answers = [
        (recognizer.recognize(scene.points(pose)), pose) for pose in line((-12, 7, 0.7), (12, 7, 0.7), 4)
    ]
    assert all(separation(answer.pose, pose)[0] < 0.2 for answer, pose in answers if answer.accepted)
    assert sum(answer.accepted for answer, _ in answers) >= 4


@pytest.mark.parametrize("height", [0.4, 1.9])
def test_a_lidar_that_sees_no_floor_is_put_at_its_height(furnished, height):
    scene, recognizer = furnished
    pose = planar(0.3, -3, -7.5, height)
    assert_found(recognizer.recognize(scene.points(pose, UPWARD)), pose, metres=0.15)


def test_an_inverted_lidar_is_still_found_indoors(furnished):
    scene, recognizer = furnished
    pose = turned("x", 180, [2, -7.5, 1.2])
    assert_found(recognizer.recognize(scene.points(pose)), pose, metres=0.15)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_meets_the_flipped_rival_in_a_bare_hall(tmp_path, method):
    scene = Scene(hall())
    lidar_map = scene.mapped(
        [*line((-12, -8, 0.7), (12, -8, 0.7), 1.5), *line((12, 8, 0.7), (-12, 8, 0.7), 1.5)], tmp_path
    )
    pose = planar(0, 3, -7.6, 0.7)
    answer = Recognizer(lidar_map, Settings(method=method)).recognize(scene.points(pose))
    assert not answer.accepted
    if method == "bev_search":
        (first, *_), (second, *_), *_ = answer.measurements
        assert (answer.code, round(separation(first, second)[1])) == ("rivalled", 180)


def test_cars_do_not_choose_between_like_floors(tmp_path):
    def floors(day):
        return Scene(
            [
                part
                for n in range(3)
                for part in hall(3 * n, 2.7) + clutter(3 * day + n, 25, (-9, 9), (-11, 0, 11), 3 * n)
            ]
        )

    lap = [pose for n in range(3) for pose in line((-14, -8, 3 * n + 1.8), (14, -8, 3 * n + 1.8), 1.5)]
    recognizer, later = Recognizer(floors(0).mapped(lap, tmp_path)), floors(1)
    assert not any(recognizer.recognize(later.points(pose)).accepted for pose in lap[::6])
    assert_found(answer := recognizer.recognize(same_day := floors(0).points(lap[25])), lap[25])
    stricter = Settings().updated({"verification.min_margin": answer.score / 1.8})
    assert Recognizer(recognizer.map, stricter).recognize(same_day).code == "rivalled"


def test_a_like_floor_counts_although_other_poses_rank_above_it(tmp_path):
    world = WORLDS["car_park"](400, 61)
    mapping, drive = Drive(world, "velodyne"), Drive(world, "aeva", 63, speed=5, traffic=True)
    recognizer = Recognizer(build_map(mapping, mapping.truth, tmp_path / "map.hetpr", spacing=2))
    for frame in range(617, 622):
        answer = recognizer.recognize(drive.scan(frame), drive.odometry)
        assert not answer.accepted or separation(answer.pose, drive.truth.at(answer.stamp_ns))[0] < 0.3


def test_an_office_and_a_street_in_one_map(tmp_path):
    world = WORLDS["site"](160, 2)
    mapping, drive = Drive(world, "velodyne", speed=8), Drive(world, "velodyne", 1, reverse=True, speed=8)
    recognizer, frames = (
        Recognizer(build_map(mapping, mapping.truth, tmp_path / "map.hetpr", spacing=2)),
        range(5, 200, 10),
    )
    answers = [recognizer.recognize(drive.scan(frame), drive.odometry) for frame in frames]
    errors = np.array([separation(answer.pose, drive.truth.at(answer.stamp_ns))[0] for answer in answers])
    accepted = np.array([answer.accepted for answer in answers])
    assert (errors[accepted] < 0.3).all()
    assert accepted[:10].all()  # the street
    assert (errors[15:] < 0.3).any()  # the office, where a right pose is among the best even if it is refused


def test_a_twin_that_is_drawn_at_another_scale_is_still_a_rival(tmp_path):
    world = WORLDS["hall"](100, 41)
    mapping, drive = Drive(world, "velodyne", speed=5), Drive(world, "aeva", 43, speed=2.5, traffic=True)
    recognizer = Recognizer(build_map(mapping, mapping.truth, tmp_path / "map.hetpr", spacing=2))
    for frame in range(195, 225, 5):
        answer = recognizer.recognize(drive.scan(frame), drive.odometry)
        truth = drive.truth.at(answer.stamp_ns)
        assert min(separation(pose, truth)[0] for pose, *_ in answer.measurements) < 0.3


def test_the_end_of_a_hall_that_a_narrow_map_barely_shows_is_a_rival(tmp_path):
    world = WORLDS["hall"](100, 12)
    mapping, drive = Drive(world, "aeva", speed=10), Drive(world, "velodyne", 2, speed=5)
    scans = [mapping.scan(frame).thinned(20_000) for frame in range(60)]
    recognizer = Recognizer(build_map(scans, mapping.truth, tmp_path / "map.hetpr", spacing=2))
    for frame in range(136, 160, 4):
        answer = recognizer.recognize(drive.scan(frame), drive.odometry)
        truth = drive.truth.at(answer.stamp_ns)
        assert not answer.accepted or separation(answer.pose, truth)[0] < 0.3
        assert min(separation(pose, truth)[0] for pose, *_ in answer.measurements) < 0.3


def test_a_hall_whose_ceiling_is_not_mapped_is_not_taken_upside_down(tmp_path):
    world = WORLDS["hall"](100, 51)
    mapping, drive = Drive(world, "aeva", speed=5), Drive(world, "avia", 52, True, 2.5, traffic=True)
    scans = [mapping.scan(frame) for frame in range(120)]
    recognizer = Recognizer(build_map(scans, mapping.truth, tmp_path / "map.hetpr", spacing=2))
    for last in (156, 360):
        answer = recognizer.recognize([drive.scan(last - i) for i in range(19, -1, -1)], drive.odometry)
        assert not answer.accepted or separation(answer.pose, drive.truth.at(answer.stamp_ns))[0] < 0.3


def test_odometry_levels_a_lidar_that_sees_only_foliage():
    rng, up = np.random.default_rng(0), np.array([0.0, 0, 1])
    crowns = rng.uniform([-20, -20, 3, 0], [20, 20, 9, 0], (5000, 4)).astype(np.float32)
    crowns[:2000, 2] = 6 + 0.15 * crowns[:2000, 0]
    assert Surfaces(crowns).levels()[0].up @ up < np.cos(np.radians(3))
    np.testing.assert_array_equal(Surfaces(crowns).levels(up)[0].up, up)


@pytest.mark.parametrize("stalled", [3, 6])
def test_odometry_that_stalls_gives_no_pose_behind(site, world, stalled):
    drive, recognizer = Drive(world, "aeva", 1), Recognizer(site)
    for last in (40, 70, 95):
        scans, stamps = [drive.scan(frame) for frame in range(last - 9, last + 1)], drive.odometry.stamps_ns
        poses = drive.odometry.at(np.minimum(stamps, scans[-1 - stalled].stamp_ns))
        answer = recognizer.recognize(scans, Trajectory.from_matrices(stamps, poses))
        assert not answer.accepted or separation(answer.pose, drive.truth.at(answer.stamp_ns))[0] < 0.5
        assert_found(recognizer.recognize(scans, drive.odometry), drive.truth.at(answer.stamp_ns))


@pytest.mark.parametrize(("sensor", "frames"), [("hemisphere", 20), ("velodyne", 1), ("aeva", 1)])
def test_the_frames_themselves_say_how_many_to_merge(world, sensor, frames):
    drive = Drive(world, sensor)
    *_, last = query_windows([drive.scan(frame) for frame in range(22)], drive.odometry, 0, Settings())
    assert len(last) == frames


def test_a_lone_wall_leaves_the_position_open_however_well_its_outline_fits(furnished):
    scene, recognizer = furnished
    pose, searcher = planar(0.3, -3, -7.5, 0.7), recognizer.searcher
    best = searcher.search(
        aggregate([Scan.from_array(scene.points(pose), 0)], None, recognizer.settings), None, None, 1
    ).fits[0]
    wall = replace(
        best, rows=best.rows[np.abs(best.rows[:, :3] @ best.T_local_sensor[:3, :3] @ pose[1, :3]) > 0.99]
    )
    wall.__dict__["constraint"] = best.constraint
    rules = recognizer.settings.verification
    assert (best.loose_directions, judge([best], rules).reason) == (0, "")
    assert (wall.loose_directions, judge([wall], rules).reason) == (2, UNCONSTRAINED)
