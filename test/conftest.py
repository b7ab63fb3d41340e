import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from message_packages import provide_messages

from hetpr_ros import build_map
from hetpr_ros.simulation.drive import Drive
from hetpr_ros.simulation.recording import write_drive
from hetpr_ros.simulation.worlds import town

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real recordings in ../shared/data are absent")
    return folder


@pytest.fixture(scope="session")
def world():
    return town(120, seed=5)


@pytest.fixture(scope="session")
def mapping(world):
    return Drive(world, "velodyne")


@pytest.fixture(scope="session")
def site(mapping, tmp_path_factory):
    return build_map(mapping, mapping.truth, tmp_path_factory.mktemp("site") / "town.hetpr")


@pytest.fixture(scope="session")
def revisit(world):
    """The same sensor as the map's, in the other lane and among other parked cars."""
    return Drive(world, "velodyne", 1)


@pytest.fixture(scope="session")
def bags(mapping, revisit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags é")
    write_drive(folder / "map drive", mapping)
    write_drive(folder / "query", revisit)
    return folder


@pytest.fixture(scope="session")
def messages(tmp_path_factory):
    """Livox's message package and tf2_msgs."""
    pytest.importorskip("colcon_core", reason="building message packages needs colcon")
    if not shutil.which("cmake"):
        pytest.skip("building message packages needs CMake and a C++ compiler")
    provide_messages(tmp_path_factory.mktemp("workspace"))


@pytest.fixture(scope="session")
def hetpr():
    def run(*arguments, ok=True):
        command = [sys.executable, "-m", "hetpr_ros", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (done.returncode == 0) == ok, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def read_rows():
    return lambda path: list(csv.DictReader(path.read_text().splitlines()))
