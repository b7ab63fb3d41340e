import logging
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_found, merged_cloud, still_cloud, turned, window, write_pcd
from hypothesis import given
from hypothesis import strategies as st

from hetpr_ros import (
    HetprError,
    Map,
    Recognizer,
    Settings,
    Trajectory,
    build_map,
    build_map_from_cloud,
    read_cloud,
)
from hetpr_ros.geometry.transforms import planar, transform
from hetpr_ros.mapping.writing import check_drive
from hetpr_ros.maps.container import MAGIC, Reader, Writer
from hetpr_ros.maps.packing import CloudReader, CloudWriter
from hetpr_ros.scans.aggregation import Submap
from hetpr_ros.settings import METHODS

RELEASED = sorted((Path(__file__).parent / "data").glob("format_*.hetpr"))


@pytest.fixture
def copy(site, tmp_path):
    return Path(shutil.copy(site.path, tmp_path))


@pytest.fixture(scope="module")
def merged(mapping):
    return merged_cloud(mapping)[:, :3].astype(np.float64)


def test_missing_descriptors_are_derived_once_and_kept(copy, caplog):
    before = copy.read_bytes()
    with caplog.at_level(logging.INFO, "hetpr_ros"):
        for _ in range(2):
            Recognizer(copy, Settings(method="scan_context"))
    assert caplog.text.count("deriving") == 1
    assert len(list(copy.parent.glob("*.index"))) == 1
    assert copy.read_bytes() == before


def test_descriptors_of_an_earlier_map_are_not_used(copy, mapping):
    settings = Settings(method="scan_context")
    Recognizer(copy, settings)
    rebuilt = build_map([mapping.scan(i) for i in range(60, 90)], mapping.truth, copy)
    assert Recognizer(rebuilt, settings).recognize(rebuilt.cloud(3, settings)).place == 3


def test_a_map_is_usable_where_descriptors_cannot_be_kept(copy, monkeypatch):
    def read_only(*_, **__):
        raise PermissionError("Read-only file system")

    monkeypatch.setattr(Path, "mkdir", read_only)  # permissions would not stop a test run as root
    recognizer = Recognizer(copy, Settings(method="scan_context"))
    assert recognizer.recognize(recognizer.map.cloud(9, Settings())).place == 9
    assert list(copy.parent.iterdir()) == [copy]


def test_a_failed_build_leaves_the_old_map(copy, mapping):
    def interrupted():
        yield mapping.scan(0)
        raise KeyboardInterrupt

    before = copy.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        build_map(interrupted(), mapping.truth, copy)
    assert copy.read_bytes() == before
    assert list(copy.parent.iterdir()) == [copy]


@given(st.integers(0, 10**6), st.integers(0, 500), st.booleans())
def test_a_packed_cloud_keeps_its_points_in_their_voxels(seed, count, counted):
    rng = np.random.default_rng(seed)
    steps = rng.integers(-5000, 5000, (count, 3)) + rng.uniform(0.01, 0.99, (count, 3))
    values = rng.integers(1, 5000, count) if counted else rng.uniform(0, 255, count)
    points = np.column_stack([0.02 * steps, values]).astype(np.float32)
    with tempfile.TemporaryFile() as file:
        clouds = CloudWriter(writer := Writer(file), "cloud", 0.02)
        clouds.append(points)
        clouds.close()
        writer.finish({})
        read = CloudReader(Reader(file, "cloud", mapped=counted), "cloud")[0]
    before, after = (cloud[np.lexsort((cloud[:, :3] // 0.02).T)] for cloud in (points, read))
    np.testing.assert_array_equal(after[:, :3] // 0.2, before[:, :3] // 0.2)
    np.testing.assert_allclose(after[:, :3], before[:, :3], atol=0.0101)
    np.testing.assert_allclose(after[:, 3], before[:, 3], atol=0 if counted else 0.13)


def test_one_core_and_several_build_the_same_map(mapping, tmp_path):
    scans, allowed = [mapping.scan(frame) for frame in range(50)], os.sched_getaffinity(0)
    several = build_map(scans, mapping.truth, tmp_path / "several").reader.series()
    os.sched_setaffinity(0, {min(allowed)})
    try:
        one = build_map(scans, mapping.truth, tmp_path / "one").reader.series()
    finally:
        os.sched_setaffinity(0, allowed)
    for name, series in several.items():
        assert [array.tobytes() for array in series] == [array.tobytes() for array in one[name]]


def test_a_newer_format_is_refused_by_name(copy):
    with copy.open("r+b") as file:
        file.seek(8)
        file.write(b"\x63")
    with pytest.raises(HetprError, match="format 99"):
        Map(copy)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("released", RELEASED, ids=lambda path: path.stem)
def test_every_released_format_opens(released, method, tmp_path):
    site = Map(shutil.copy(released, tmp_path))
    settings = Settings(method=method)
    query = Submap(0, transform(planar(-0.1), site.cloud(2, settings)))
    assert_found(Recognizer(site, settings).recognize_submap(query), site.poses[2] @ planar(0.1))


@pytest.mark.parametrize("degrees", [[0, 0, 0], [20, 0, 40], [180, 0, 0]])
def test_one_cloud_in_utm_without_a_trajectory(merged, revisit, tmp_path, degrees):
    T_utm_map = turned("xyz", degrees, [691_000, 5_335_000, 500])
    file = write_pcd(tmp_path / "site.pcd", merged @ T_utm_map[:3, :3].T + T_utm_map[:3, 3])
    recognizer = Recognizer(build_map_from_cloud(read_cloud(file), tmp_path / "site.hetpr"))
    for frame in (30, 90):
        points, pose = still_cloud(revisit, frame)
        assert_found(recognizer.recognize(points), T_utm_map @ pose)


@pytest.mark.parametrize("method", METHODS)
def test_one_cloud_with_its_trajectory(merged, mapping, tmp_path, method):
    settings = Settings(method=method)
    site = build_map_from_cloud(merged, tmp_path / "site.hetpr", settings, mapping.truth)
    answer = Recognizer(site, settings).recognize(window(mapping, 61, method), mapping.odometry)
    assert_found(answer, mapping.truth.at(answer.stamp_ns))
    assert answer.place_stamp_ns in mapping.truth.stamps_ns


def test_a_map_cut_where_its_builder_first_read_it_is_truncated(copy):
    data = copy.read_bytes()
    copy.write_bytes(data[: data.index(MAGIC, 1) + len(MAGIC)])
    with pytest.raises(HetprError, match="truncated"):
        Map(copy)


def test_stray_points_change_nothing(merged, tmp_path):
    part, strays = merged[:60_000], [[1e30, 0, 0], [0, -4e7, 0], [np.nan, 0, 0]]
    clean = build_map_from_cloud(part, tmp_path / "clean")
    assert np.array_equal(
        build_map_from_cloud(np.vstack([part, strays]), tmp_path / "stray").poses, clean.poses
    )


@pytest.mark.parametrize(("count", "words"), [(1000, "km across"), (600_000, "500,000 cubes")])
def test_a_cloud_beyond_the_limits_is_refused(tmp_path, count, words):
    with pytest.raises(HetprError, match=words):
        build_map_from_cloud(np.random.default_rng(0).uniform(-1e7, 1e7, (count, 3)), tmp_path / "map")
    assert not list(tmp_path.iterdir())


def test_a_drive_with_too_many_places_is_refused_unread():
    poses = Trajectory([0, 1], [[0, 0, 0, 0, 0, 0, 1], [9e5, 0, 0, 0, 0, 0, 1]])
    check_drive(poses, 10**6, spacing=5)
    with pytest.raises(HetprError, match="900,000 places"):
        check_drive(poses, 10**6, spacing=1)


@pytest.mark.parametrize(("covered", "indoors"), [(24, False), (40, True)])
def test_hedges_under_trees_are_not_indoors_if_many_places_see_the_sky(tmp_path, covered, indoors):
    x, y = np.mgrid[0:40:0.25, 0:20:0.25].reshape(2, -1)
    ground = np.column_stack([x, y, 0 * x])
    hedges = [ground[y % 5 == 0] + [0, 0, z] for z in np.arange(0.25, 2, 0.25)]
    crowns = ground[(x < covered) & (y % 2 < 0.9)]
    crowns[:, 2] = np.random.default_rng(0).uniform(3, 6, len(crowns))
    site = build_map_from_cloud(np.concatenate([ground, *hedges, crowns]), tmp_path / "garden.hetpr")
    assert (site.scale < 1) == indoors
