import numpy as np
import pytest
from file_formats import CODES, header, new, point_cloud
from hypothesis import given
from hypothesis import strategies as st

from hetpr_ros import HetprError, Scan
from hetpr_ros.simulation.recording import scan_messages, store
from hetpr_ros.sources.bags.messages import LIVOX_POINT, LIVOX_TYPES, POINT_CLOUD, decode_scan

STAMP_NS = 1_700_000_000_123_456_789


@st.composite
def layouts(draw, orders="<>"):
    order, coordinate = draw(st.sampled_from(orders)), draw(st.sampled_from(["f4", "f8"]))
    kinds = dict.fromkeys("xyz", coordinate)
    kinds |= {name: draw(st.sampled_from(list(CODES))) for name in ("intensity", "ring")}
    names, offsets, size = draw(st.permutations(list(kinds))), [], 0
    for name in names:
        offsets.append(size + draw(st.integers(0, 3)))
        size = offsets[-1] + int(kinds[name][1])
    formats = [order + kinds[name] for name in names]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def filled(layout, shape):
    records = np.zeros(shape, layout)
    table = np.random.default_rng(0).integers(1, 100, (*shape, 4))
    for column, name in enumerate(("x", "y", "z", "intensity")):
        records[name] = table[..., column]
    return records, table.reshape(-1, 4)


@given(layouts(), st.integers(1, 4), st.integers(1, 9), st.integers(0, 5))
def test_any_field_layout_is_decoded(layout, height, width, padding):
    records, table = filled(layout, (height, width))
    scan = decode_scan(point_cloud(records, STAMP_NS, padding), POINT_CLOUD)
    assert (scan.stamp_ns, scan.frame_id, scan.livox) == (STAMP_NS, "lidar", False)
    np.testing.assert_array_equal(scan.points(), table)


def test_the_decoder_agrees_with_sensor_msgs_py():
    reader = pytest.importorskip("sensor_msgs_py.point_cloud2", reason="sensor_msgs_py comes only with ROS")
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import PointCloud2

    @given(layouts("<"), st.integers(1, 4), st.integers(1, 9))
    def agree(layout, height, width):
        data = point_cloud(filled(layout, (height, width))[0], STAMP_NS)
        theirs = reader.read_points(deserialize_message(data, PointCloud2))
        expected = np.column_stack([theirs[name] for name in ("x", "y", "z", "intensity")])
        np.testing.assert_array_equal(decode_scan(data, POINT_CLOUD).points(), expected)

    agree()


def test_zero_and_non_finite_returns_are_dropped():
    points = [[0, 0, 0], [np.nan, 1, 1], [1, np.inf, 1], [1e30, 1, 1], [0, 0, 2]]
    np.testing.assert_array_equal(Scan.from_array(points).points(), [[0, 0, 2, 0]])


@given(st.sampled_from(LIVOX_TYPES), st.text("abc_", max_size=17), st.integers(0, 5), st.booleans())
def test_custom_msg_matches_a_general_serialiser(msgtype, frame, count, little_endian):
    rows = [(1000 * i, i + 1.0, -2.0, 0.5, 7 + i, 16, i) for i in range(count)]
    points = [new(msgtype.replace("CustomMsg", "CustomPoint"), *row) for row in rows]
    message = new(msgtype, header(STAMP_NS, frame), 0, count, 0, np.zeros(3, np.uint8), points)
    scan = decode_scan(bytes(store().serialize_cdr(message, msgtype, little_endian=little_endian)), msgtype)
    assert (scan.stamp_ns, scan.frame_id, scan.livox) == (STAMP_NS, frame, True)
    assert scan.records.tolist() == rows
    # ROS 1 puts a sequence number before the header's stamp.
    ros1 = decode_scan(bytes(4) + bytes(store().serialize_ros1(message, msgtype)), msgtype, ros1=True)
    assert (ros1.stamp_ns, ros1.frame_id, ros1.records.tolist()) == (STAMP_NS, frame, rows)


@pytest.mark.parametrize(
    ("name", "kind", "values", "seconds"),
    [
        ("t", "u4", [0, 10**8], [0, 0.1]),
        ("time", "f4", [-0.1, 0], [-0.1, 0]),
        ("timestamp", "f8", [STAMP_NS / 1e9, STAMP_NS / 1e9 + 0.1], [0, 0.1]),
        ("timestamp", "f8", [STAMP_NS, STAMP_NS + 1e8], [0, 0.1]),
        ("timestamp", "f8", [STAMP_NS / 1e3, STAMP_NS / 1e3 + 1e5], [0, 0.1]),
        ("timestamp", "u8", [STAMP_NS, STAMP_NS + 10**8], [0, 0.1]),
        ("timestamp", "f8", [815.3, 815.4], [0, 0.1]),
        ("time", "f4", [0, 100], [0, 0.1]),
        ("t", "u4", [0, 10**5], [0, 0.1]),
    ],
)
def test_point_times_in_each_unit_and_epoch(name, kind, values, seconds):
    records = np.ones(2, [("x", "f4"), ("y", "f4"), ("z", "f4"), (name, kind)])
    records[name] = values
    np.testing.assert_allclose(Scan(STAMP_NS, records).timed_points()[1], seconds, atol=1e-5)


@given(st.booleans(), st.floats(0, 0.95))
def test_a_cut_message_is_a_clear_error(custom_msg, share):
    [(_, _, msgtype, data)] = scan_messages([Scan(STAMP_NS, np.ones(20, LIVOX_POINT))], "/points", custom_msg)
    assert decode_scan(data, msgtype).livox
    with pytest.raises(HetprError, match="malformed"):
        decode_scan(data[: int(share * len(data))], msgtype)


def test_times_on_the_clock_of_a_simulation_that_has_just_started():
    records = np.ones(2, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("timestamp", "f8")])
    records["timestamp"] = [0.5, 0.6]
    np.testing.assert_allclose(Scan(5 * 10**8, records).timed_points()[1], [0, 0.1])


def test_one_garbage_time_is_contained_and_constant_times_are_unusable():
    records = np.ones(500, LIVOX_POINT)
    assert Scan(STAMP_NS, records).timed_points()[1] is None
    records["offset_time"] = [*np.linspace(0, 1e8, 499), 4e9]
    np.testing.assert_allclose(Scan(STAMP_NS, records).timed_points()[1], np.linspace(0, 0.1, 500), atol=2e-3)


def test_livox_noise_is_dropped_and_later_returns_are_kept():
    records = np.zeros(8, LIVOX_POINT)
    records["x"], records["tag"] = range(1, 9), [0x00, 0x10, 0x20, 0x13, 0x11, 0x02, 0x14, 0x08]
    scan = Scan(0, records, livox=True)
    assert scan.points()[:, 0].tolist() == [1, 2, 3, 4]
    assert len(scan.valid_points()) == 8


def test_livox_misses_that_extrinsics_moved_are_dropped():
    records = np.zeros(7, LIVOX_POINT)
    records["z"], records["offset_time"] = [0.7, 5, 0.7, 0.7, 0.7, 6, 0.7], np.arange(7) * 10**7
    points, seconds = Scan(0, records, livox=True).timed_points()
    assert (points[:, 2].tolist(), seconds.round(2).tolist()) == ([5, 6], [0.01, 0.05])


@pytest.mark.parametrize("held", [0, 24])
def test_a_message_that_claims_a_billion_points_is_refused(held):
    fields = [new("sensor_msgs/msg/PointField", axis, 4 * i, 7, 1) for i, axis in enumerate("xyz")]
    message = new(POINT_CLOUD, header(0), 1, 10**9, fields, False, 12, 0, np.ones(held, np.uint8), True)
    with pytest.raises(HetprError, match="1000000000 points"):
        decode_scan(bytes(store().serialize_cdr(message, POINT_CLOUD)), POINT_CLOUD)


@pytest.mark.parametrize(("kind", "count", "timed"), [("u4", 2, True), ("f4", 2, False)])
def test_a_time_of_two_words_as_isaac_sim_writes_it(kind, count, timed):
    stamp_ns = 43 * 10**9 - 10**8  # its lower word wraps round during the sweep
    records = np.ones(50, [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("timestamp", "<u8")])
    records["timestamp"] = stamp_ns + np.arange(50) * 2 * 10**6
    fields = [new("sensor_msgs/msg/PointField", axis, 4 * i, 7, 1) for i, axis in enumerate("xyz")]
    fields.append(new("sensor_msgs/msg/PointField", "timestamp", 12, CODES[kind], count))
    message = new(POINT_CLOUD, header(stamp_ns), 1, 50, fields, False, 20, 1000, records.view(np.uint8), True)
    _, seconds = decode_scan(bytes(store().serialize_cdr(message, POINT_CLOUD)), POINT_CLOUD).timed_points()
    assert seconds == (pytest.approx(np.arange(50) * 0.002) if timed else None)
