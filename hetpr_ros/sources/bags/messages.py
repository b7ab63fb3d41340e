"""Serialised ROS messages to scans and poses: the one decoder of bags and node."""

import struct
from functools import cache
from typing import Any

import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from ...errors import HetprError
from ...geometry.trajectory import Frames
from ...scans.point_times import TIME_FIELDS
from ...scans.scan import Scan, is_livox

POINT_CLOUD = "sensor_msgs/msg/PointCloud2"
LIVOX_TYPES = (
    "livox_ros_driver/msg/CustomMsg",
    "livox_ros_driver2/msg/CustomMsg",
    "livox_interfaces/msg/CustomMsg",
)
CLOUD_TYPES = (POINT_CLOUD, *LIVOX_TYPES)
ODOMETRY = "nav_msgs/msg/Odometry"
POSE_TYPES = (ODOMETRY, "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")

Bytes = bytes | memoryview
Message = tuple[int, str, str, bytes]  # record time in nanoseconds, topic, type, serialised content

FIELD_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
LIVOX_POINT = np.dtype(
    [
        ("offset_time", "<u4"),
        *((axis, "<f4") for axis in "xyz"),
        ("reflectivity", "u1"),
        ("tag", "u1"),
        ("line", "u1"),
    ]
)


def decode_scan(data: Bytes, msgtype: str, ros1: bool = False) -> Scan:
    """Return a view of a PointCloud2 or Livox CustomMsg, serialised as CDR or for ROS 1."""
    try:
        return (
            _livox(data, ros1) if msgtype in LIVOX_TYPES else _point_cloud(deserialize(data, msgtype, ros1))
        )
    except (ValueError, TypeError, IndexError, OverflowError, struct.error) as error:
        raise _malformed(msgtype) from error


def decode_pose(data: Bytes, msgtype: str, ros1: bool = False) -> tuple[int, list[float], Frames]:
    """Return a pose message's stamp, its x, y, z, qx, qy, qz, qw, and its frames."""
    message = deserialize(data, msgtype, ros1)
    pose = getattr(message.pose, "pose", message.pose)
    p, q = pose.position, pose.orientation
    frames = Frames(message.header.frame_id.lstrip("/"), getattr(message, "child_frame_id", "").lstrip("/"))
    return stamp_of(message), [p.x, p.y, p.z, q.x, q.y, q.z, q.w], frames


@cache
def typestore(ros1: bool = False) -> Typestore:
    return get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)


def deserialize(data: Bytes, msgtype: str, ros1: bool) -> Any:
    store = typestore(ros1)
    try:
        return store.deserialize_ros1(data, msgtype) if ros1 else store.deserialize_cdr(data, msgtype)
    except (SerdeError, AssertionError, ValueError, IndexError, struct.error) as error:
        raise _malformed(msgtype) from error


def _malformed(msgtype: str, cause: str = "it is cut short, or its parts do not fit") -> HetprError:
    return HetprError(f"malformed {msgtype} ({cause}); check the driver or the recording")


def stamp_of(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def _kind_of(field: Any) -> str:
    """Return a field's NumPy type, or nothing if it is of no use. Isaac Sim splits 64-bit times in two."""
    kind = FIELD_TYPES.get(field.datatype, "")
    if field.count > 1 and field.name in TIME_FIELDS:
        return "u8" if (kind, field.count) == ("u4", 2) else ""
    return kind


def _point_cloud(message: Any) -> Scan:
    order = ">" if message.is_bigendian else "<"
    fields = {field.name: field for field in reversed(message.fields) if _kind_of(field)}
    names = sorted(fields, key=lambda name: fields[name].offset)
    formats = [order + _kind_of(fields[name]) for name in names]
    offsets = [fields[name].offset for name in names]
    height, width, step = message.height, message.width, message.point_step
    if not height * width:
        return Scan(stamp_of(message), np.empty(0, LIVOX_POINT), message.header.frame_id, is_livox(names))
    if height * width * step > len(message.data):
        raise _malformed(
            POINT_CLOUD, f"it declares {height * width} points of {step} bytes in {len(message.data)} bytes"
        )
    layout = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": step})
    # Some publishers leave row_step at zero or stale, so it counts only where the data bears it out.
    padded = message.row_step > width * step and len(message.data) >= height * message.row_step
    strides = (message.row_step if padded else width * step, step)
    records = np.ndarray((height, width), layout, message.data, strides=strides)
    return Scan(stamp_of(message), records, message.header.frame_id, is_livox(names))


def _livox(data: Bytes, ros1: bool) -> Scan:
    """View the points in place; a general deserialiser would make an object of each."""
    order = "<" if ros1 or data[1] else ">"
    # Both forms start with four bytes to skip: ROS 1's sequence number, or CDR's encapsulation.
    seconds, nanoseconds, name_length = struct.unpack_from(order + "iII", data, 4)
    frame_id = bytes(data[16 : 16 + name_length]).rstrip(b"\0").decode()
    timebase = 16 + name_length if ros1 else 4 + (12 + name_length + 7) // 8 * 8
    (count,) = struct.unpack_from(order + "I", data, timebase + 16)
    step = LIVOX_POINT.itemsize if ros1 else 20
    records = np.ndarray(count, LIVOX_POINT.newbyteorder(order), data, timebase + 20, (step,))
    return Scan(seconds * 10**9 + nanoseconds, records, frame_id, livox=True)
