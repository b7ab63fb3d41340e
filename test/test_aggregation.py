import numpy as np
import pytest

from hetpr_ros import HetprError, Scan, Settings, Trajectory
from hetpr_ros.geometry.transforms import planar
from hetpr_ros.scans.aggregation import aggregate
from hetpr_ros.scans.windows import covered, query_windows

PERIOD_NS = 10**8
DRIVE = Trajectory.from_matrices(np.arange(101) * PERIOD_NS, [planar(0, x) for x in range(101)])


def towards_a_wall(frame, livox=False):
    """Return a sweep of a wall at x = 90, whose points are measured one after another."""
    records = np.zeros(50, [(name, "f4") for name in ("x", "y", "z", "time")])
    records["time"], records["y"] = np.linspace(0, 0.1, 50), np.linspace(-10, 10, 50)
    records["x"] = 90 - frame - 10 * records["time"]
    return Scan(frame * PERIOD_NS, records, livox=livox)


@pytest.mark.parametrize(("anchor", "frame"), [("newest", 14), ("first", 10)])
def test_frames_are_deskewed_into_the_anchor(anchor, frame):
    submap = aggregate([towards_a_wall(i) for i in range(10, 15)], DRIVE, Settings(anchor=anchor))
    assert submap.stamp_ns == frame * PERIOD_NS
    np.testing.assert_allclose(submap.points[:, 0], 90 - frame, atol=1e-3)


def test_deskewing_can_be_switched_off():
    assert np.ptp(aggregate([towards_a_wall(3)], DRIVE, Settings(deskew=False)).points[:, 0]) > 0.99


@pytest.mark.parametrize(("livox", "setting", "size"), [(True, 0, 20), (False, 0, 1), (True, 3, 3)])
def test_window_size_follows_the_sensor_unless_set(livox, setting, size):
    scans = [towards_a_wall(i, livox) for i in range(60)]
    windows = list(query_windows(scans, DRIVE, 9.5, Settings(aggregate=setting)))
    assert {len(window) for window in windows} == {size}
    assert [window[-1].stamp_ns // PERIOD_NS for window in windows] == list(range(size - 1, 60, 10))


def test_a_few_scans_without_poses_are_skipped_and_many_are_refused():
    assert len(list(covered([towards_a_wall(i) for i in range(105)], DRIVE))) == 102
    with pytest.raises(HetprError, match="do not cover"):
        list(covered([towards_a_wall(i) for i in range(90, 200)], DRIVE))


def windows_of(frames):
    windows = query_windows([towards_a_wall(i) for i in frames], DRIVE, 0, Settings(aggregate=20))
    return [[scan.stamp_ns // PERIOD_NS for scan in window] for window in windows]


def test_frames_out_of_order_are_left_out_and_the_window_goes_on():
    frames = np.arange(90)
    frames[5::15], frames[6::15] = frames[6::15].copy(), frames[5::15].copy()
    windows = windows_of(frames.tolist())
    assert len(windows) == 90 - 6 - 19
    assert all(window == sorted(window) for window in windows)


def test_no_window_spans_a_gap_but_keyframes_may_be_seconds_apart():
    assert {window[-1] - window[0] for window in windows_of([*range(25), *range(625, 650)])} == {19}
    assert len(windows_of(range(0, 1250, 50))) == 5


def test_an_empty_frame_does_not_break_a_window():
    scans = [towards_a_wall(0), Scan.from_array(np.empty((0, 3)), PERIOD_NS), towards_a_wall(2)]
    assert [len(window) for window in query_windows(scans, DRIVE, 0, Settings(aggregate=3))] == [3]
