"""Writing a map loses no drive, no setting and no permission."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from hetpr_ros import HetprError, Map, Recognizer, Settings, build_map, build_map_from_cloud, extend_map
from hetpr_ros.cli import main

DATA = Path(__file__).parent / "data"


@pytest.fixture(scope="module")
def legs(mapping):
    """Three short drives, one after another."""
    return [[mapping.scan(frame) for frame in range(first, first + 4)] for first in (0, 8, 16)]


@pytest.fixture
def path(legs, mapping, tmp_path):
    return build_map(legs[0], mapping.truth, tmp_path / "site.hetpr", Settings(voxel=0.25)).path


def test_a_further_drive_takes_the_maps_settings(path, legs, mapping):
    assert extend_map(path, legs[1], mapping.truth, aligned=True).settings == Settings(voxel=0.25)


def test_two_appends_at_once_lose_no_drive(path, legs, mapping):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda scans: extend_map(path, scans, mapping.truth, aligned=True), legs[1:]))
    assert len(Map(path).drives) == 3
    assert {scans[0].stamp_ns for scans in legs} <= set(Map(path).stamps_ns)


def test_a_private_map_stays_private_and_so_do_its_descriptors(path, legs, mapping):
    path.chmod(0o600)
    before = os.umask(0o022)
    try:
        build_map(legs[1], mapping.truth, path)
        Recognizer(extend_map(path, legs[2], mapping.truth, aligned=True), Settings(method="scan_context"))
    finally:
        os.umask(before)
    assert [stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()] == [0o600] * 2


def test_several_drives_are_replaced_only_when_asked(path, legs, mapping):
    extend_map(path, legs[1], mapping.truth, aligned=True)
    before = path.read_bytes()
    with pytest.raises(HetprError, match=r"2 drives.*--append.*--overwrite"):
        build_map(legs[2], mapping.truth, path)
    with pytest.raises(HetprError, match="2 drives"):
        build_map_from_cloud(legs[2][0].points(), path)
    assert path.read_bytes() == before
    assert len(build_map(legs[2], mapping.truth, path, overwrite=True).drives) == 1


def test_a_drive_added_during_a_rebuild_is_not_lost(path, legs, mapping):
    def slowly():
        extend_map(path, legs[1], mapping.truth, aligned=True)
        yield from legs[2]

    with pytest.raises(HetprError, match="2 drives"):
        build_map(slowly(), mapping.truth, path)
    assert len(Map(path).drives) == 2


def test_the_drives_of_an_earlier_format_are_protected_too(tmp_path, capsys):
    path = shutil.copy(DATA / "two_drives_format_2.hetpr", tmp_path / "site.hetpr")
    assert main(["build-map", str(tmp_path), "-o", str(path)]) == 1
    assert "holds 2 drives" in capsys.readouterr().err
    assert [len(Map(DATA / f"format_{number}.hetpr").drives) for number in (1, 2)] == [1, 1]


def test_stored_settings_that_are_unknown_or_invalid_are_left_out(path):
    site = Map(path)
    site.header["settings"] |= {"renamed.long_ago": 1, "level": "sometimes", "max_range": -np.inf}
    site.header["settings"] |= {"ring_pp.min_z": 20.0, "ring_pp.max_z": 30.0}
    assert site.settings == Settings(voxel=0.25).updated({"ring_pp.min_z": 20.0, "ring_pp.max_z": 30.0})
