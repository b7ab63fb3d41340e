"""What a map is exported as, and its viewer."""

import socket
import urllib.request
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from matplotlib.image import imread
from scipy.spatial import KDTree

from hetpr_ros import (
    HetprError,
    Map,
    Trajectory,
    build_map,
    export_cloud,
    export_grid,
    export_poses,
    read_cloud,
    view_map,
)
from hetpr_ros.cli import main
from hetpr_ros.geometry.transforms import planar
from hetpr_ros.scans.aggregation import moved_points
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.worlds import WORLDS

FAR = planar(0.5, 691_000, 5_335_000, 500)


@pytest.fixture(scope="module")
def warehouse():
    return WORLDS["restocked_warehouse"](45, 3)


@pytest.fixture(scope="module")
def followed(warehouse):
    """A drive with a person walking behind the robot, and its scans."""
    drive = Drive(warehouse, "velodyne", speed=5, follower=True)
    return drive, list(drive)


@pytest.fixture(scope="module")
def indoors(followed, tmp_path_factory):
    return build_map(followed[1], followed[0].truth, tmp_path_factory.mktemp("export") / "map.hetpr")


def load_grid(path):
    """Return the centres of a grid's cells and their values, by the rules of Nav2's map_io.cpp."""
    said = yaml.safe_load(path.read_text())
    assert (said["mode"], said["negate"], said["origin"][2]) == ("trinary", 0, 0)
    occupancy = 1 - imread(path.parent / said["image"])[::-1] / 255
    values = np.where(
        occupancy > said["occupied_thresh"], 100, np.where(occupancy < said["free_thresh"], 0, -1)
    )
    rows, columns = np.indices(values.shape).reshape(2, -1)
    return (np.column_stack([columns, rows]) + 0.5) * said["resolution"] + said["origin"][:2], values.ravel()


def test_the_grid_has_a_free_route_and_its_walls_in_place(indoors, followed, warehouse, tmp_path):
    export_grid(indoors, tmp_path / "a: b.yaml")
    centres, values = load_grid(tmp_path / "a: b.yaml")
    assert set(values) == {-1, 0, 100}
    assert (values[KDTree(indoors.route[:, :2]).query(centres)[0] < 0.4] == 0).all()
    drive = Drive(warehouse, "velodyne", speed=5)  # with nobody in the way
    points = np.concatenate([moved(drive, frame) for frame in range(0, len(drive), 2)])
    standing = points[(points[:, 2] > 0.35) & (points[:, 2] < 1.7), :2]
    assert np.mean(KDTree(centres[values == 100]).query(standing[::20], p=np.inf)[0] < 0.15) > 0.98
    touched = points[(points[:, 2] > 0.1) & (points[:, 2] < 2.0), :2]
    assert np.mean(KDTree(touched).query(centres[values == 100], p=np.inf)[0] < 0.15) > 0.97


def moved(drive, frame):
    return moved_points(drive.scan(frame), drive.truth, np.eye(4), True)


def test_floors_above_each_other_are_exported_one_at_a_time(followed, tmp_path):
    drive, scans = followed
    stamps = np.array([scan.stamp_ns for scan in scans[:30]])
    later = [replace(scan, stamp_ns=scan.stamp_ns + 10**11) for scan in scans[:30]]
    poses = np.concatenate([drive.truth.at(stamps), planar(0, 0, 2.5, 8) @ drive.truth.at(stamps)])
    site = build_map(
        scans[:30] + later, Trajectory.from_matrices([*stamps, *stamps + 10**11], poses), tmp_path / "map"
    )
    with pytest.raises(HetprError, match=r"--floor one of 0\.\d, 8\.\d"):
        export_grid(site, tmp_path / "grid.yaml")
    for floor, route in (0.5, site.route[:30]), (8.5, site.route[30:]):
        export_grid(site, tmp_path / "grid.yaml", floor)
        centres, values = load_grid(tmp_path / "grid.yaml")
        assert (values[KDTree(route[:, :2]).query(centres)[0] < 0.19] == 0).all()


def test_evo_reads_a_pose_for_every_scan(indoors, followed, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # where evo keeps its settings
    from evo.tools.file_interface import read_tum_trajectory_file

    export_poses(indoors, tmp_path / "path.tum")
    read, stamps = read_tum_trajectory_file(tmp_path / "path.tum"), [scan.stamp_ns for scan in followed[1]]
    np.testing.assert_allclose(read.timestamps, np.divide(stamps, 1e9), rtol=0, atol=1e-6)
    np.testing.assert_allclose(read.poses_se3, followed[0].truth.at(stamps), atol=1e-5)


def test_an_earlier_format_exports_its_places(tmp_path):
    site = Map(Path(__file__).parent / "data" / "two_drives_format_2.hetpr")
    export_poses(site, tmp_path / "path.tum")
    np.testing.assert_allclose(np.loadtxt(tmp_path / "path.tum")[:, 1:4], site.positions, atol=1e-6)


@pytest.mark.parametrize("suffix", ["pcd", "ply", "laz"])
@pytest.mark.parametrize("frame", [np.eye(4), FAR], ids=["local", "utm"])
def test_a_cloud_holds_the_surfaces_to_the_millimetre(followed, tmp_path, suffix, frame):
    drive, scans = followed
    poses = Trajectory.from_matrices(drive.truth.stamps_ns, frame @ drive.truth.at(drive.truth.stamps_ns))
    site = build_map(scans[:3], poses, tmp_path / "map")
    export_cloud(site, tmp_path / f"cloud.{suffix}")
    [(origin, points, *_)] = site.patches()
    np.testing.assert_allclose(
        read_cloud(tmp_path / f"cloud.{suffix}")[:, :3], points[:, :3] + origin, rtol=0, atol=1e-3
    )


def test_the_command_draws_a_picture_and_spares_the_map(indoors, tmp_path, capsys):
    before = indoors.path.read_bytes()
    assert main(["export", str(indoors.path), "--picture", str(tmp_path / "map.png")]) == 0
    red, _, blue = imread(tmp_path / "map.png")[..., :3].reshape(-1, 3).T
    assert np.sum(blue > red + 0.4) > 500  # the route
    for flags, words in (
        (["--poses", str(indoors.path)], "is a map"),
        (["--floor", "1"], "about --grid"),
        ([], "nothing"),
    ):
        assert main(["export", str(indoors.path), *flags]) == 1
        assert words in capsys.readouterr().err
    assert indoors.path.read_bytes() == before


def test_the_viewer_listens_on_loopback_only(indoors, tmp_path):
    psutil = pytest.importorskip("psutil")
    track = tmp_path / "track.csv"
    track.write_text("stamp_ns,status,x,y,z,qx,qy,qz,qw\n1,searching,,,,,,,\n2,localised,1,0,0.5,0,0,0,1\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with view_map(indoors, track, port) as address:
        listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
        assert [each.ip for each in listening if each.port == port] == ["127.0.0.1"]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
            assert b"<html" in page.read()
    track.write_text("stamp_ns,status,x,y,z\n1,searching,,,\n")
    with pytest.raises(HetprError, match="never localised"), view_map(indoors, track, port):
        pass
