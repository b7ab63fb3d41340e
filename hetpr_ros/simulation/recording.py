"""Scans and poses as serialised ROS 2 messages, and as bags."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from heapq import merge
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ..geometry.trajectory import Trajectory
from ..scans.scan import Scan
from ..sources.bags.messages import FIELD_TYPES, LIVOX_POINT, LIVOX_TYPES, ODOMETRY, POINT_CLOUD, Message
from ..sources.bags.transforms import TF
from ..support.files import new_folder
from ..support.progress import progress
from .carry import Carried
from .drive import Drive

LIVOX_DEFINITIONS = {
    "CustomPoint": "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
    "uint8 reflectivity\nuint8 tag\nuint8 line\n",
    "CustomMsg": "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\n"
    "uint8[3] rsvd\nCustomPoint[] points\n",
}


@cache
def store() -> Typestore:
    """Return the standard types, and those of the Livox drivers."""
    types = get_typestore(Stores.ROS2_JAZZY)
    for msgtype in LIVOX_TYPES:
        for name, text in LIVOX_DEFINITIONS.items():
            types.register(get_types_from_msg(text, msgtype.replace("CustomMsg", name)))
    return types


def write_drive(path: Path, drive: Drive | Carried, custom_msg: bool = True) -> None:
    """Write a bag with the sensor's points, /ground_truth and /odom."""
    name = drive.sensor.name
    scans = scan_messages(progress(drive, f"simulating {name}", len(drive)), f"/{name}/points", custom_msg)
    truth = pose_messages(drive.truth, "/ground_truth", "map", name)
    write_bag(path, merge(truth, pose_messages(drive.odometry, "/odom", "odom", name), scans))


def write_bag(path: Path, messages: Iterable[Message]) -> None:
    connections: dict[str, Any] = {}
    with new_folder(path) as draft, Writer(draft, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        for stamp_ns, topic, msgtype, data in messages:
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, msgtype, typestore=store())
            bag.write(connections[topic], stamp_ns, data)


def scan_messages(scans: Iterable[Scan], topic: str, custom_msg: bool = True) -> Iterator[Message]:
    for scan in scans:
        if custom_msg and scan.records.dtype == LIVOX_POINT:
            yield scan.stamp_ns, topic, LIVOX_TYPES[1], _livox(scan)
        else:
            yield scan.stamp_ns, topic, POINT_CLOUD, _point_cloud(scan)


def pose_messages(poses: Trajectory, topic: str, frame: str, child: str) -> Iterator[Message]:
    still, unknown = _new("geometry_msgs/Vector3", 0.0, 0.0, 0.0), np.zeros(36)
    twist = _new("geometry_msgs/TwistWithCovariance", _new("geometry_msgs/Twist", still, still), unknown)
    for stamp_ns, row in zip(poses.stamps_ns.tolist(), poses.rows, strict=True):
        pose = _new(
            "geometry_msgs/Pose",
            _new("geometry_msgs/Point", *row[:3]),
            _new("geometry_msgs/Quaternion", *row[3:]),
        )
        with_covariance = _new("geometry_msgs/PoseWithCovariance", pose, unknown)
        message = _new("nav_msgs/Odometry", _header(stamp_ns, frame), child, with_covariance, twist)
        yield stamp_ns, topic, ODOMETRY, bytes(store().serialize_cdr(message, ODOMETRY))


def tf_messages(poses: Trajectory, topic: str, frame: str, child: str) -> Iterator[Message]:
    for stamp_ns, row in zip(poses.stamps_ns.tolist(), poses.rows, strict=True):
        shift, turn = _new("geometry_msgs/Vector3", *row[:3]), _new("geometry_msgs/Quaternion", *row[3:])
        transform = _new("geometry_msgs/Transform", shift, turn)
        link = _new("geometry_msgs/TransformStamped", _header(stamp_ns, frame), child, transform)
        yield stamp_ns, topic, TF, bytes(store().serialize_cdr(_new("tf2_msgs/TFMessage", [link]), TF))


def _new(name: str, *fields: Any) -> Any:
    return store().types[name.replace("/", "/msg/")](*fields)


def _header(stamp_ns: int, frame: str) -> Any:
    return _new("std_msgs/Header", _new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame)


def _point_cloud(scan: Scan) -> bytes:
    codes = {kind: code for code, kind in FIELD_TYPES.items()}
    layout: Mapping[str, Any] = scan.records.dtype.fields or {}
    fields = [
        _new("sensor_msgs/PointField", name, at, codes[kind.str[1:]], 1)
        for name, (kind, at) in layout.items()
    ]
    data, step = np.ascontiguousarray(scan.records).view(np.uint8).ravel(), scan.records.itemsize
    header = _header(scan.stamp_ns, scan.frame_id)
    message = _new(
        "sensor_msgs/PointCloud2", header, 1, len(data) // step, fields, False, step, len(data), data, False
    )
    return bytes(store().serialize_cdr(message, POINT_CLOUD))


def _livox(scan: Scan) -> bytes:
    """Write the points as one array; a general serialiser would want an object for each."""
    count = len(scan.records)
    empty = store().types[LIVOX_TYPES[1]]
    head = empty(_header(scan.stamp_ns, scan.frame_id), scan.stamp_ns, count, 0, np.zeros(3, np.uint8), [])
    points = np.pad(
        np.ascontiguousarray(scan.records).view(np.uint8).reshape(count, LIVOX_POINT.itemsize),
        [(0, 0), (0, 1)],
    )
    return (
        bytes(store().serialize_cdr(head, LIVOX_TYPES[1])[:-4]) + struct.pack("<I", count) + points.tobytes()
    )
