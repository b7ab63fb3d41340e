from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_found, still_cloud, turned, window

from hetpr_ros import HetprError, Recognizer, Region, Settings, Trajectory, build_map
from hetpr_ros.geometry.transforms import inverse, planar, separation, transform
from hetpr_ros.settings import METHODS
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.mesh import box
from hetpr_ros.simulation.sensors import SENSORS
from hetpr_ros.simulation.worlds import WORLDS, town


@pytest.fixture(scope="module")
def recognizer(site):
    return Recognizer(site)


def ask(recognizer, drive, frame):
    answer = recognizer.recognize(window(drive, frame, recognizer.settings.method), drive.odometry)
    return answer, drive.truth.at(answer.stamp_ns)


def map_of_drives(drives, folder, spacing=5):
    parts = ([getattr(drive.truth, name) for drive in drives] for name in ("stamps_ns", "rows"))
    scans = (scan for drive in drives for scan in drive)
    return build_map(scans, Trajectory(*map(np.concatenate, parts)), folder / "map.hetpr", spacing=spacing)


def is_wrong(answer, truth):
    distance, angle = separation(answer.pose, truth) if answer.accepted else (0, 0)
    return distance > 1 or angle > 5


@pytest.mark.parametrize("sensor", SENSORS)
def test_every_sensor_is_found_driving_the_other_way(recognizer, world, sensor):
    drive = Drive(world, sensor, 1, reverse=True)
    for frame in (30, 55, 80):
        assert_found(*ask(recognizer, drive, frame))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_a_registered_pose_with_a_covariance(site, world, method):
    answer, truth = ask(Recognizer(site, Settings(method=method)), Drive(world, "velodyne", 2), 60)
    assert_found(answer, truth)
    deviations = np.sqrt(np.diag(answer.covariance))[:3]
    assert (np.abs(answer.pose - truth)[:3, 3] < 4 * deviations).all()
    assert deviations.max() < 0.1
    assert not len(answer.unconstrained)


@pytest.mark.parametrize("mount", [[25, 0, 0], [0, -25, 70], [180, 0, 0], [170, 20, -120]])
def test_any_mounting_works_without_a_setting(recognizer, revisit, mount):
    points, pose = still_cloud(revisit, 60)
    T_base_sensor = turned("xyz", mount, [0, 0, -0.8])
    assert_found(recognizer.recognize(transform(inverse(T_base_sensor), points)), pose @ T_base_sensor)


def test_a_tilted_map_frame_at_utm_size(mapping, revisit, tmp_path):
    T_utm_map = turned("xyz", [20, 0, 40], [691_000, 5_335_000, 500])
    poses = Trajectory.from_matrices(
        mapping.truth.stamps_ns, T_utm_map @ mapping.truth.at(mapping.truth.stamps_ns)
    )
    answer, truth = ask(Recognizer(build_map(mapping, poses, tmp_path / "utm.hetpr")), revisit, 60)
    assert_found(answer, T_utm_map @ truth)


@pytest.mark.parametrize("method", METHODS)
def test_another_town_is_never_accepted(site, method):
    recognizer, drive = Recognizer(site, Settings(method=method)), Drive(town(200, seed=6), "velodyne")
    assert not [frame for frame in range(20, 200, 15) if ask(recognizer, drive, frame)[0].accepted]


@pytest.mark.parametrize("kind", ["bridge", "tunnel"])
def test_where_position_cannot_be_told_the_answer_is_ambiguous(kind, tmp_path):
    world = WORLDS[kind](100, 0)
    mapping, drive = Drive(world, "velodyne"), Drive(world, "aeva", 1)
    site = build_map(mapping, mapping.truth, tmp_path / "map.hetpr")
    for method in METHODS:
        answers = [ask(Recognizer(site, Settings(method=method)), drive, frame)[0] for frame in (5, 37, 71)]
        assert not any(answer.accepted for answer in answers)
        assert method != "bev_search" or all(answer.reason.startswith("ambiguous") for answer in answers)
    answer = ask(Recognizer(site), drive, 37)[0]
    along, across = np.sqrt(np.diag(answer.covariance))[:2]
    assert across < 0.3
    level = [way for way in np.abs(answer.unconstrained).round().tolist() if way != [0, 0, 1]]
    assert (along > 1, level) == ((True, [[1, 0, 0]]) if kind == "tunnel" else (False, []))


def test_a_warehouse_needs_no_preset(tmp_path):
    world = WORLDS["warehouse"](80, 3)
    mapping, drive = Drive(world, "velodyne", speed=4), Drive(world, "velodyne", 1, reverse=True, speed=4)
    site = build_map(mapping, mapping.truth, tmp_path / "map.hetpr", spacing=2)
    results = [ask(Recognizer(site), drive, frame) for frame in range(5, len(drive), 15)]
    assert not any(is_wrong(*result) for result in results)
    assert np.mean([answer.accepted for answer, _ in results]) > 0.6


def test_floors_above_floors_stay_apart(tmp_path):
    halls = [WORLDS["warehouse"](50, seed) for seed in (3, 4)]
    lift = np.array([0, 0, 5.3])
    building = np.concatenate([halls[0].triangles, halls[1].triangles + lift])
    floors = [replace(halls[0], triangles=building, route=halls[0].route + i * lift) for i in (0, 1)]
    drives = [Drive(floor, "velodyne", number, speed=4) for number, floor in enumerate(floors)]
    recognizer = Recognizer(map_of_drives(drives, tmp_path, spacing=2))
    for floor in floors:
        drive = Drive(floor, "velodyne", 2, reverse=True, speed=4)
        results = [ask(recognizer, drive, frame) for frame in range(10, len(drive), 15)]
        # Only the goods differ, which is seldom enough to accept a pose, but the right floor always leads.
        assert all(
            answer.score > 0.1 and separation(answer.pose, truth)[0] < 0.2 for answer, truth in results
        )


def test_a_road_above_a_road_stays_apart(tmp_path):
    street = town(100, 8)
    rng, height = np.random.default_rng(0), street.route[100, 2] + 7
    across = np.column_stack(
        [np.full(201, street.route[100, 0]), np.linspace(-50, 50, 201), np.full(201, height)]
    )
    deck = [box(across[100] - [0, 0, 0.8], [12, 200, 0.8])]
    deck += [
        box(across[i] + [rng.choice([-5.5, 5.5]), 0, 0], rng.uniform(0.5, 3, 3)) for i in range(0, 201, 8)
    ]
    below = replace(street, triangles=np.concatenate([street.triangles, *deck]), kerb=0)
    roads = [below, replace(below, route=across)]
    recognizer = Recognizer(
        map_of_drives([Drive(road, "velodyne", i) for i, road in enumerate(roads)], tmp_path)
    )
    for road in roads:
        assert_found(*ask(recognizer, Drive(road, "velodyne", 2, reverse=True), 50))


@pytest.mark.parametrize("speed", [0.1, 1.0, 2.5])
def test_frames_stacked_without_odometry_give_no_smeared_pose(recognizer, world, speed):
    drive = Drive(world, "avia", 1, speed=speed)
    answer = recognizer.recognize(window(drive, len(drive) // 3))
    assert answer.accepted or speed > 0.5
    assert not answer.accepted or separation(answer.pose, drive.truth.at(answer.stamp_ns))[0] < 0.4


@pytest.mark.parametrize("leap", [planar(0, 4), planar(0.4)])
def test_a_leap_in_the_odometry_does_not_move_the_pose(recognizer, world, leap):
    drive = Drive(world, "avia", 1)
    frames, stamps = window(drive, 50), drive.odometry.stamps_ns
    poses, after = drive.odometry.at(stamps), stamps >= frames[-2].stamp_ns
    poses[after] = poses[after][0] @ leap @ inverse(poses[after][0]) @ poses[after]
    answer = recognizer.recognize(frames, Trajectory.from_matrices(stamps, poses))
    assert_found(answer, drive.truth.at(answer.stamp_ns), metres=0.8)


def test_a_rough_position_narrows_the_search(recognizer, site, revisit):
    points, pose = still_cloud(revisit, 100)
    assert_found(recognizer.recognize(points, region=Region(pose[:2, 3] + 6, 15)), pose)
    assert not recognizer.recognize(points, region=Region(site.positions[0], 15)).accepted
    with pytest.raises(HetprError, match="nowhere near the map"):
        recognizer.recognize(points, region=Region([5000, 0], 15))
