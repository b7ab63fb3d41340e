"""The simulator's worlds, sensors and traffic."""

import numpy as np
import pytest

from hetpr_ros.cli.arguments.simulation import WORLDS as WORLDS_IN_HELP
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.mesh import RayCaster
from hetpr_ros.simulation.worlds import WORLDS


def points_of(scan):
    return np.column_stack([scan.records[axis] for axis in "xyz"])


@pytest.mark.parametrize("kind", WORLDS)
def test_the_route_stays_on_the_ground_and_passes_through_nothing(kind):
    length = 90 if kind == "warehouse" else 400
    world = WORLDS[kind](length, 1)
    assert kind in WORLDS_IN_HELP
    caster = RayCaster(np.concatenate([world.triangles, *world.movable(np.random.default_rng(0))]))
    truth = Drive(world, "hemisphere").truth
    path = truth.at(truth.stamps_ns)[:, :3, 3]
    steps = np.diff(path, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    assert lengths.sum() == pytest.approx(length, rel=0.12)
    assert (caster.ranges(path[:-1], steps / lengths[:, None]) > lengths).all()
    heights = caster.ranges(path, np.tile([0.0, 0.0, -1.0], (len(path), 1)))
    assert heights == pytest.approx(world.sensor_height, abs=0.25)


@pytest.mark.parametrize("kind", ["office", "car_park", "restocked_warehouse", "site"])
def test_furniture_moves_between_drives(kind):
    world = WORLDS[kind](60, 0)
    first, again, other = (np.concatenate(world.movable(np.random.default_rng(n))) for n in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(("kind", "sensor"), [("town", "avia"), ("office", "mid360")])
def test_traffic_changes_exactly_the_points_that_are_labelled_as_moving(kind, sensor):
    world = WORLDS[kind](80, 0)
    empty, busy = Drive(world, sensor), Drive(world, sensor, traffic=True)
    changed = (points_of(empty.scan(20)) != points_of(busy.scan(20))).any(axis=1)
    assert changed.any()
    assert np.array_equal(changed, busy.moving(20))


def test_the_follower_stays_behind_the_sensor():
    drive = Drive(WORLDS["hall"](60, 0), "velodyne", speed=1, follower=True)
    for frame in (0, 110, 400):
        hits = points_of(drive.scan(frame))[drive.moving(frame)]
        assert hits[:, :2].mean(axis=0) == pytest.approx([-1.4, 0], abs=0.2)


@pytest.mark.parametrize(("sensor", "low", "high"), [("mid360", -7, 52), ("hemisphere", 0, 90)])
def test_the_non_repeating_sensors_fill_their_field_of_view(sensor, low, high):
    pattern = Drive(WORLDS["tunnel"](10, 0), sensor).sensor.pattern
    first, second = (pattern(frame).reshape(-1, 3) for frame in (0, 1))
    elevations = np.degrees(np.arcsin(first[:, 2]))
    assert [elevations.min(), elevations.max()] == pytest.approx([low, high], abs=0.5)
    assert np.histogram(np.arctan2(first[:, 1], first[:, 0]), 12)[0].min() > len(first) / 24
    assert not np.allclose(first, second, atol=0.1)
