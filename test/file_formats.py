"""Writers of the messages, bags and scan files that other programs make."""

import sqlite3
from contextlib import closing

import laspy
import numpy as np
import zstandard
from hypothesis import strategies as st
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from pypcd4 import Encoding, PointCloud
from rosbags.rosbag1 import Writer as Ros1Writer
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from hetpr_ros.simulation.recording import store
from hetpr_ros.sources.bags.messages import FIELD_TYPES, LIVOX_TYPES, POINT_CLOUD

CODES = {kind: code for code, kind in FIELD_TYPES.items()}


def new(name, *fields):
    return store().types[name](*fields)


def header(stamp_ns, frame="lidar"):
    return new("std_msgs/msg/Header", new("builtin_interfaces/msg/Time", *divmod(stamp_ns, 10**9)), frame)


def layout(step, fields, xyz="x f4@0 y f4@4 z f4@8", order="<"):
    """Return the record that text such as `ring u2@16` describes."""
    words = f"{xyz} {fields}".split()
    kinds, offsets = zip(*(word.split("@") for word in words[1::2]), strict=True)
    formats = [order + kind for kind in kinds]
    return np.dtype(
        {"names": words[::2], "formats": formats, "offsets": [*map(int, offsets)], "itemsize": step}
    )


def point_cloud(records, stamp_ns, padding=0):
    """Serialise a grid of records, with unused bytes after each row."""
    height, width = records.shape
    fields = [
        new("sensor_msgs/msg/PointField", name, at, CODES[kind.str[1:]], 1)
        for name, (kind, at) in records.dtype.fields.items()
    ]
    data = np.pad(records.view(np.uint8), [(0, 0), (0, padding)])
    big, steps = records.dtype["x"].str[0] == ">", (records.itemsize, data.shape[1])
    message = new(POINT_CLOUD, header(stamp_ns), height, width, fields, big, *steps, data.ravel(), True)
    return bytes(store().serialize_cdr(message, POINT_CLOUD))


def as_ros1(messages):
    for time_ns, topic, msgtype, data in messages:
        converted = bytes(store().cdr_to_ros1(data, msgtype))
        yield time_ns, topic, LIVOX_TYPES[0] if msgtype in LIVOX_TYPES else msgtype, converted


def write_ros2(path, messages, storage="SQLITE3", compression=None):
    bag, links = Writer(path, version=8, storage_plugin=StoragePlugin[storage]), {}
    if compression:
        bag.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with bag:
        for time_ns, topic, msgtype, data in messages:
            if topic not in links:
                links[topic] = bag.add_connection(topic, msgtype, typestore=store())
            bag.write(links[topic], time_ns, data)
    return path


def write_humble(path, messages):
    """Write a bare sqlite3 file as Humble does, without message definitions."""
    [file] = write_ros2(path.with_suffix(".folder"), messages).glob("*.db3")
    with closing(sqlite3.connect(file)) as database:
        database.executescript("DROP TABLE message_definitions; UPDATE schema SET schema_version = 3")
    return file.rename(path)


def write_ros1(path, messages, compression=None):
    bag, links = Ros1Writer(path), {}
    if compression:
        bag.set_compression(Ros1Writer.CompressionFormat[compression])
    with bag:
        for time_ns, topic, msgtype, data in as_ros1(messages):
            if topic not in links:
                links[topic] = bag.add_connection(topic, msgtype, typestore=store())
            bag.write(links[topic], time_ns, data)
    return path


def write_mcap(path, messages, profile="ros2", compression="NONE", **options):
    channels, ros1 = {}, profile == "ros1"
    with path.open("wb") as file:
        bag = McapWriter(file, 1 << 16, CompressionType[compression], **options)
        bag.start(profile)
        for time_ns, topic, msgtype, data in as_ros1(messages) if ros1 else messages:
            if topic not in channels:
                schema = bag.register_schema(msgtype.replace("/msg/", "/") if ros1 else msgtype, "", b"")
                channels[topic] = bag.register_channel(topic, "ros1" if ros1 else "cdr", schema)
            bag.add_message(channels[topic], time_ns, data, time_ns)
        bag.finish()
    return path


def compressed(file):
    packed = file.with_name(f"{file.name}.zstd")
    packed.write_bytes(zstandard.compress(file.read_bytes(), 1))
    file.unlink()
    return packed


def write_cloud(path, records, encoding="binary"):
    """Write packed records as a .bin, a binary PLY, or a PCD of some encoding."""
    names = records.dtype.names
    if path.suffix == ".bin":
        records.tofile(path)
    elif path.suffix == ".ply":
        fields = "".join(f"property {records.dtype[name].name} {name}\n" for name in names)
        head = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(records)}\n{fields}end_header\n"
        path.write_bytes(head.encode() + records.tobytes())
    else:
        columns = [records[name] for name in names]
        PointCloud.from_points(columns, names, [c.dtype for c in columns]).save(path, Encoding(encoding))
    return path


def write_matrices(path, poses, stamps=None, gap=" "):
    """Write 3 x 4 matrices row by row, as KITTI does, or after their stamps, as MulRan does."""
    rows = [[f"{value:.9e}" for value in pose[:3].ravel()] for pose in poses]
    rows = rows if stamps is None else [[str(stamp), *row] for stamp, row in zip(stamps, rows, strict=True)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(gap.join(row) + "\n" for row in rows))
    return path


def spoil(path, choices):
    """Flip a bit of a file, and perhaps cut it short, as Hypothesis chooses."""
    data = bytearray(path.read_bytes())
    data[choices.draw(st.integers(0, len(data) - 1))] ^= 1 << choices.draw(st.integers(0, 7))
    path.write_bytes(data[: choices.draw(st.integers(0, 2 * len(data)))])


def write_las(path, xyz, version="1.4", records=(), **dimensions):
    """Write a LAS or a LAZ to the millimetre, with some variable-length records."""
    head = laspy.LasHeader(version=version, point_format=6 if version == "1.4" else 3)
    head.scales, head.offsets = [0.001] * 3, np.floor(xyz.min(axis=0))
    head.vlrs.extend(records)
    survey = laspy.LasData(head)
    survey.x, survey.y, survey.z = xyz.T
    for name, values in dimensions.items():
        survey[name] = values
    survey.write(path)
    return path
