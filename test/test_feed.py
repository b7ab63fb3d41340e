import numpy as np

from hetpr_ros import Scan, Settings, feed
from hetpr_ros.feed import Feed

PERIOD_NS = 10**8
AT_REST = [0, 0, 0, 0, 0, 0, 1.0]


def fed(frames, with_odometry, size=1):
    live = Feed(Settings(aggregate=size), with_odometry)
    for frame in frames:
        live.add_scan(Scan.from_array(np.ones((1, 3)), frame * PERIOD_NS))
    return live


def frames_of(job):
    return [scan.stamp_ns // PERIOD_NS for scan in job.window]


def test_a_worker_that_falls_behind_gets_the_newest_window():
    assert frames_of(fed(range(100), False, size=3).take()) == [97, 98, 99]


def test_lagging_odometry_gives_the_newest_window_that_it_covers():
    live = fed(range(10), True)
    for frame in range(6):
        live.add_pose(frame * PERIOD_NS, AT_REST)
    job = live.take()
    assert frames_of(job) == [5]
    assert job.odometry


def test_silent_odometry_is_not_waited_for_for_ever(monkeypatch):
    monkeypatch.setattr(feed, "PATIENCE", 0.05)
    assert fed([1], True).take().odometry is None


def test_no_window_spans_a_backward_jump():
    assert frames_of(fed([50, 51, 52, 0, 1], False, size=3).take()) == [50, 51, 52]


def test_closing_releases_the_worker():
    live = fed([], False)
    live.close()
    assert live.take() is None
