"""Damaged files, killed writers, full disks and read-only folders."""

import json
import os
import random
import resource
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from helpers import still_cloud, write_pcd

from hetpr_ros import Map, Recognizer, Settings, build_map

HETPR = [sys.executable, "-m", "hetpr_ros"]


@pytest.fixture
def old(site, tmp_path):
    (tmp_path / "vieilles cartes é").mkdir()
    return Path(shutil.copy(site.path, tmp_path / "vieilles cartes é"))


@pytest.fixture
def rebuild(bags, old):
    return [*HETPR, "build-map", bags / "query", "--poses", "/ground_truth", "-o", old]


def assert_whole(path):
    site = Map(path)
    for series in site.reader.series().values():
        list(series)  # verifies every checksum
    assert Recognizer(site).recognize(site.cloud(1, Settings())).place == 1


@pytest.mark.parametrize(
    ("kind", "cases"),
    [("map", 1000), ("index", 30), ("PointCloud2", 1000), ("CustomMsg", 1000), ("las", 600), ("laz", 600)],
)
def test_damage_ends_in_a_result_or_a_clear_error(tmp_path, kind, cases):
    command = [sys.executable, Path(__file__).with_name("damage.py"), kind, str(cases), tmp_path]
    report = json.loads(subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}))
    ends = Counter(report["ends"])
    assert ends.total() == 2 * cases
    assert report["slowest"] < 10
    assert not any(end.endswith("without remedy") for end in ends)
    assert ends["flip refused"]
    assert not ends["cut changed"]
    if kind in ("map", "index"):
        assert not ends["flip changed"]


def test_a_killed_build_leaves_the_old_map_and_at_most_one_draft(site, old, rebuild):
    moments, seen = random.Random(0), set()
    for _ in range(3):
        with subprocess.Popen(rebuild) as build:
            while not (drafts := set(old.parent.glob(".*.part")) - seen):
                assert build.poll() is None
                time.sleep(0.005)
            time.sleep(moments.uniform(0, 0.5))
            build.kill()
        seen |= drafts
        assert old.read_bytes() == site.path.read_bytes() or Map(old).stamps_ns[0] != site.stamps_ns[0]
        assert set(old.parent.iterdir()) <= {old, *drafts}
        assert_whole(old)


def test_a_full_disk_leaves_the_old_map(site, old, rebuild):
    with subprocess.Popen(rebuild, stderr=subprocess.PIPE, text=True) as build:
        resource.prlimit(build.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        message = build.communicate()[1].splitlines()[-1]
    assert build.returncode == 1
    assert "free space" in message
    assert old.read_bytes() == site.path.read_bytes()
    assert list(old.parent.iterdir()) == [old]


def test_two_writers_at_once_leave_one_whole_map(old, mapping):
    both_writing = Barrier(2, timeout=60)

    def build(frames):
        def scans():
            for frame in frames:
                both_writing.wait()
                yield mapping.scan(frame)

        build_map(scans(), mapping.truth, old)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build, [range(12), range(60, 72)]))
    assert len(Map(old).route) == 12
    assert_whole(old)
    assert list(old.parent.iterdir()) == [old]


def test_a_map_in_a_read_only_folder(old, mapping, tmp_path):
    powerless = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override"]
    if powerless and not (shutil.which("setpriv") and subprocess.run([*powerless, "true"]).returncode == 0):
        pytest.skip("root can write anywhere, and setpriv cannot take that away here")
    scan = write_pcd(tmp_path / "scan.pcd", still_cloud(mapping, 50)[0])
    old.chmod(0o444)
    old.parent.chmod(0o555)
    command = [*powerless, *HETPR, "locate", old, scan, "--method", "scan_context"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    old.parent.chmod(0o755)
    assert "accepted 1 of 1" in done.stdout, done.stderr
    assert list(old.parent.iterdir()) == [old]
