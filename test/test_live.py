"""The node's logic, without ROS."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import turned
from robot import PERIOD_NS, kidnapped

from hetpr_ros import HetprError, Recognizer, Scan, Settings, Trajectory
from hetpr_ros.geometry.trajectory import Frames
from hetpr_ros.geometry.transforms import separation
from hetpr_ros.node_options import Options
from hetpr_ros.ros import feed, health, odometer
from hetpr_ros.ros.feed import Feed, Job
from hetpr_ros.ros.odometer import Odometer
from hetpr_ros.ros.tracker import Located, Tracker

AT_REST = [0, 0, 0, 0, 0, 0, 1.0]
ODOM = Frames("odom", "velodyne")


def fed(frames, size=1, awaited=lambda scan: False, rate=1000):
    live = Feed(Settings(aggregate=size), rate, awaited)
    add(live, frames)
    return live


def add(live, frames):
    return [live.add(Scan.from_array(np.ones((1, 3)), frame * PERIOD_NS)) for frame in frames]


def frames_of(job):
    return [scan.stamp_ns // PERIOD_NS for scan in job.window]


def job_of(scan, arrival=np.inf):
    return Job((scan,), (scan,), 1, arrival, 0)


def following(poses, frames=ODOM, **options):
    meter = Odometer(Options(odometry="/odom", **options))
    for stamp_ns, row in zip(poses.stamps_ns.tolist(), poses.rows.tolist(), strict=True):
        meter.add_pose(stamp_ns, row, frames)
    return meter


def test_a_worker_that_falls_behind_gets_the_newest_window_and_counts_the_rest():
    live = fed([*range(50), *range(53, 100)], size=3)
    assert frames_of(live.take(0)) == [97, 98, 99]
    assert (live.frames, live.lost, live.skipped) == (97, 3, 94)


def test_answers_keep_to_the_rate_but_the_last_window_is_not_dropped(monkeypatch):
    monkeypatch.setattr(feed, "PATIENCE", 0.0)
    live = fed([1], rate=2)
    assert live.take(0)
    add(live, [2])
    assert live.take(0) is None
    assert frames_of(live.take(0.6)) == [2]


def test_lagging_odometry_gives_the_newest_window_that_it_covers():
    meter = Odometer(Options(odometry="/odom"))
    for frame in range(6):
        meter.add_pose(frame * PERIOD_NS, AT_REST, Frames())
    job = fed(range(10), awaited=meter.awaited).take(0)
    assert frames_of(job) == [5]
    assert meter.motion(job).state == "/odom"


def test_silent_odometry_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(odometer, "PATIENCE", 0.0)
    meter = Odometer(Options(odometry="/odom"))
    meter.add_pose(0, AT_REST, Frames())
    motion = meter.motion(fed([5], awaited=meter.awaited).take(0))
    assert (motion.state, motion.reference) == ("builtin", None)
    assert "has stopped" in motion.problem


@pytest.mark.parametrize(("first", "reason"), [(0, feed.CLOCK_JUMPED), (500, feed.GAP)])
def test_no_window_spans_a_jump_of_the_clock(first, reason):
    live = fed([50, 51, 52], size=3)
    assert add(live, [first, first + 1]) == [reason, None]
    assert live.take(0) is None
    add(live, [first + 2])
    assert frames_of(live.take(0)) == [first, first + 1, first + 2]


def test_a_frame_out_of_order_is_left_out():
    assert frames_of(fed([1, 3, 2, 4], size=3).take(0)) == [1, 3, 4]


def test_odometry_that_resets_or_has_no_mounting_gives_no_correction(revisit):
    scan = revisit.scan(50)
    assert following(revisit.odometry).motion(job_of(scan)).reference
    assert following(revisit.truth, Frames("map", "velodyne")).motion(job_of(scan)).reference is None
    unmounted = following(revisit.odometry, Frames("odom", "base_link")).motion(job_of(scan))
    assert (unmounted.reference, "no TF links" in unmounted.problem) == (None, True)
    stamps, rows = revisit.truth.stamps_ns, revisit.truth.rows.copy()
    rows[stamps > scan.stamp_ns] = AT_REST
    motion = following(Trajectory(stamps, rows)).motion(job_of(scan))
    assert (motion.reference, "reset" in motion.problem) == (None, True)


def test_a_correction_is_held_only_while_scans_bear_it_out(site, revisit):
    scans, truth = kidnapped(revisit, range(40, 44), range(90, 91))
    tracker = Tracker(Recognizer(site), following(revisit.odometry), Options())
    assert tracker.status == "searching"
    first = tracker.answer(job_of(scans[0]))
    assert (tracker.status, first.answer.accepted) == ("localised", True)
    tracker.recognizer = Recognizer(site, Settings().updated({"verification.min_constraint": 1}))
    held = tracker.answer(job_of(scans[3]))
    assert (held.sensor, held.correction) == (None, first.correction)
    stamp_ns = scans[3].stamp_ns
    assert separation(held.correction.T_map_odom @ revisit.odometry.at(stamp_ns), truth[stamp_ns])[0] < 0.3
    assert tracker.answer(job_of(scans[4])).correction is None
    assert tracker.answer(replace(job_of(scans[3]), breaks=1)).correction is None


def test_the_base_covariance_has_the_lever_of_the_mounting():
    yaw_only = Located(turned("z", 90), np.diag([0, 0, 0, 0, 0, 0.01]))
    covariance = yaw_only.moved(turned("z", 0, [2, 0, 0])).covariance  # the base is 2 m along the map's y
    assert covariance[[0, 1, 0], [0, 1, 5]] == pytest.approx([0.04, 0, -0.02])


def test_a_broadcast_that_would_go_stale_is_refused():
    with pytest.raises(HetprError, match="needs mode continuous"):
        Options(publish_tf=True, mode="on_demand")


@pytest.mark.parametrize(
    ("arrivals", "held_up"),
    [
        ([0, 0.1, 1.3, 1.32, 1.34, 1.36], True),
        ([0, 0.1, 1.3, 1.35, 1.4, 1.45], False),  # a LiDAR of 20 Hz that was paused
        ([0, 1, 2, 3, 4, 5], False),
        ([0, 0.02, 0.04, 0.06, 0.08, 0.1], False),
    ],
)
def test_only_a_burst_after_a_pause_is_blamed_on_the_transport(monkeypatch, arrivals, held_up):
    monkeypatch.setattr(health, "time", SimpleNamespace(monotonic=iter([0, *arrivals]).__next__))
    watched = health.Health(None, print)
    for _ in arrivals:
        watched.heard()
    assert watched.held_up == held_up
