import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hetpr_ros import HetprError, Scan
from hetpr_ros.simulation.recording import scan_messages, store
from hetpr_ros.sources.messages import FIELD_TYPES, LIVOX_POINT, LIVOX_TYPES, POINT_CLOUD, decode_scan

STAMP_NS = 1_700_000_000_123_456_789
CODES = {kind: code for code, kind in FIELD_TYPES.items()}


def new(name, *fields):
    return store().types[name](*fields)


def header(frame="lidar"):
    return new("std_msgs/msg/Header", new("builtin_interfaces/msg/Time", *divmod(STAMP_NS, 10**9)), frame)


def point_cloud(records, padding=0):
    height, width = records.shape
    layout = records.dtype.fields.items()
    fields = [
        new("sensor_msgs/msg/PointField", name, at, CODES[kind.str[1:]], 1) for name, (kind, at) in layout
    ]
    data = np.pad(records.view(np.uint8), [(0, 0), (0, padding)])
    big, steps = records.dtype["x"].str[0] == ">", (records.itemsize, data.shape[1])
    message = new(POINT_CLOUD, header(), height, width, fields, big, *steps, data.ravel(), True)
    return bytes(store().serialize_cdr(message, POINT_CLOUD))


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
    scan = decode_scan(point_cloud(records, padding), POINT_CLOUD)
    assert (scan.stamp_ns, scan.frame_id, scan.livox) == (STAMP_NS, "lidar", False)
    np.testing.assert_array_equal(scan.points(), table)


def test_the_decoder_agrees_with_sensor_msgs_py():
    reader = pytest.importorskip("sensor_msgs_py.point_cloud2", reason="sensor_msgs_py comes only with ROS")
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import PointCloud2

    @given(layouts("<"), st.integers(1, 4), st.integers(1, 9))
    def agree(layout, height, width):
        data = point_cloud(filled(layout, (height, width))[0])
        theirs = reader.read_points(deserialize_message(data, PointCloud2))
        expected = np.column_stack([theirs[name] for name in ("x", "y", "z", "intensity")])
        np.testing.assert_array_equal(decode_scan(data, POINT_CLOUD).points(), expected)

    agree()


def test_zero_and_non_finite_returns_are_dropped():
    points = [[0, 0, 0], [np.nan, 1, 1], [1, np.inf, 1], [0, 0, 2]]
    np.testing.assert_array_equal(Scan.from_array(points).points(), [[0, 0, 2, 0]])


@given(st.sampled_from(LIVOX_TYPES), st.text("abc_", max_size=17), st.integers(0, 5), st.booleans())
def test_custom_msg_matches_a_general_serialiser(msgtype, frame, count, little_endian):
    rows = [(1000 * i, i + 1.0, -2.0, 0.5, 7 + i, 16, i) for i in range(count)]
    points = [new(msgtype.replace("CustomMsg", "CustomPoint"), *row) for row in rows]
    message = new(msgtype, header(frame), 0, count, 0, np.zeros(3, np.uint8), points)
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
