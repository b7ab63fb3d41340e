import numpy as np
from scipy.spatial.transform import Rotation

from hetpr_ros import Settings
from hetpr_ros.geometry.transforms import inverse, rigid, separation
from hetpr_ros.scans.aggregation import moved_points


def turned(order, degrees, position=0.0):
    return rigid(Rotation.from_euler(order, degrees, degrees=True).as_matrix(), position)


def window(drive, frame, method="bev_search"):
    frames = Settings(method=method).frames(drive.sensor.livox)
    return [drive.scan(i) for i in range(max(frame - frames + 1, 0), frame + 1)]


def still_cloud(drive, frame):
    """Return a deskewed frame's points and its true pose."""
    scan = drive.scan(frame)
    pose = drive.truth.at(scan.stamp_ns)
    return moved_points(scan, drive.truth, inverse(pose), True), pose


def merged_cloud(drive, every=2):
    frames = range(0, len(drive), every)
    return np.concatenate([moved_points(drive.scan(i), drive.truth, np.eye(4), True) for i in frames])


def assert_found(answer, truth, metres=0.3, degrees=1.0):
    assert answer.accepted, answer.reason
    distance, angle = separation(answer.pose, truth)
    assert distance < metres
    assert angle < degrees


def write_pcd(path, xyz):
    """Write a binary PCD with coordinates in double precision."""
    header = (
        "VERSION 0.7\nFIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nCOUNT 1 1 1\n"
        f"WIDTH {len(xyz)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(xyz)}\nDATA binary\n"
    )
    path.write_bytes(header.encode() + np.ascontiguousarray(xyz[:, :3], "<f8").tobytes())
    return path
