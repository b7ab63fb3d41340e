"""The package, installed as users install it: at every declared floor, and on top of each Ubuntu's libraries.

PyPI's copies of Ubuntu's versions stand in for its packages. PYTHON_3_10 and PYTHON_3_12 name the Pythons.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from hetpr_ros.settings import METHODS

ROOT = Path(__file__).parents[1]
DECLARED = (ROOT / "requirements.txt").read_text() + (ROOT / "setup.py").read_text()
FLOORS = dict(re.findall(r'(?:^|")([\w.\[\]-]+)>=([\d.]+)', DECLARED, re.MULTILINE))
# The main suite runs these, as PyTorch is too large to install twice.
PINNED = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "test" / "requirements.txt").read_text(), re.MULTILINE))
COLCON = "colcon-bash colcon-core colcon-package-selection colcon-recursive-crawl colcon-ros"
# What package.xml and colcon bring along, in Ubuntu 22.04 and in 24.04.
UBUNTU = {
    "numpy": ("1.21.5", "1.26.4"),
    "scipy": ("1.8.0", "1.11.4"),
    "matplotlib": ("3.5.1", "3.7.3"),  # 24.04 has 3.6.3, of which PyPI has no wheel for Python 3.12
    "pillow": ("9.0.1", "10.2.0"),
    "packaging": ("21.3", "24.0"),
    "pyparsing": ("2.4.7", "3.1.1"),
    "ruamel.yaml": ("0.17.16", "0.17.21"),
    "tqdm": ("4.57.0", "4.66.2"),
    "coverage[toml]": ("6.2", "7.4.4"),
    "pytest": ("6.2.5", "7.4.4"),
    "pytest-cov": ("3.0.0", "4.1.0"),
    "pytest-rerunfailures": ("10.2", "12.0"),
    "setuptools": ("59.6.0", "68.1.2"),
}
UBUNTU_22, UBUNTU_24 = (" ".join(f"'{name}=={both[i]}'" for name, both in UBUNTU.items()) for i in (0, 1))
# Between them, these call every library that a map and a query do not.
AT_THE_FLOORS = (
    "test_sources.py",
    "test_cloud_files.py",
    "test_benchmark.py::test_a_dask_cluster_gives_the_same_figures",
)
VIEWING = """
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from hetpr_ros import Map
from hetpr_ros.mapping.viewer import view_map
with view_map(Map("site.hetpr"), Path("tracked.tum"), 8080) as address:
    assert b"<html" in build_opener(ProxyHandler({})).open(address).read()
"""


class Workspace:
    """A colcon workspace with a copy of the repository, and a virtual environment of its own."""

    def __init__(self, folder, version, kernels):
        python = os.environ.get(variable := "PYTHON_" + version.replace(".", "_"))
        if not python and subprocess.call(f"python{version} -c 'import ensurepip'", shell=True):
            pytest.skip(f"there is no python{version} on PATH; set {variable} to one")
        self.folder, self._setup = folder, ""
        foreign = ("PYTHON", "AMENT_", "COLCON_", "ROS_", "NUMBA_", "VIRTUAL_ENV")
        self._environment = {name: own for name, own in os.environ.items() if not name.startswith(foreign)}
        self._environment |= {
            "NUMBA_CACHE_DIR": str(kernels),
            "PIP_COMPILE": "0",
            "PIP_PREFER_BINARY": "1",
            "PIP_QUIET": "1",
        }
        unwanted = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "hetpr_demo")
        shutil.copytree(ROOT, folder / "src" / "hetpr_ros", ignore=unwanted)
        self.run(f"'{python or f'python{version}'}' -m venv venv && touch venv/COLCON_IGNORE")
        self.source("venv/bin/activate")

    def source(self, script):
        self._setup += f"source {script} && "

    def run(self, line):
        command = ["bash", "-c", self._setup + line]
        done = subprocess.run(command, cwd=self.folder, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        return done.stdout + done.stderr

    def follow_the_readme(self, ubuntu, *flags):
        readme = (ROOT / "README.md").read_text().replace("\\\n", "")
        self.run(f"pip install {ubuntu} {COLCON}")
        self.run(re.search(r"^pip install -r src/.*", readme, re.MULTILINE)[0])
        self.run(" ".join([re.search(r"^(python -m colcon build[^&#\n]*)", readme, re.MULTILINE)[1], *flags]))
        self.source("install/setup.bash")

    def map_and_locate(self, methods):
        """Return all that the commands said."""
        (self.folder / "settings.yaml").write_text("voxel: 0.2\n")
        said = ""
        for drive in (0, 1):
            said += self.run(
                f"hetpr simulate -o bag{drive} --sensor velodyne --length 60 --seed 5 --drive {drive}"
            )
        said += self.run("hetpr build-map bag0 -o site.hetpr --poses /ground_truth --settings settings.yaml")
        for method in methods:
            options = f"--odometry /odom --truth /ground_truth --method {method} -o {method}"
            said += self.run(f"hetpr evaluate site.hetpr bag1 {options}")
            results = json.loads((self.folder / method / "results.json").read_text())
            assert results["accepted"] > 0 and results["wrong_accepts"] == 0, method
            assert (self.folder / method / "trajectory.png").read_bytes().startswith(b"\x89PNG")
        said += self.run("hetpr track site.hetpr bag1 --odometry /odom --tum tracked.tum")
        assert len((self.folder / "tracked.tum").read_text().splitlines()) > 30
        said += self.run("hetpr build-map bag1 -o own.hetpr --odometry /odom")
        return said + self.run("hetpr export own.hetpr --cloud own.laz --grid own.yaml --picture own.png")


@pytest.fixture
def workspace(tmp_path, tmp_path_factory):
    yield lambda version: Workspace(tmp_path, version, tmp_path_factory.getbasetemp() / "kernels")
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)


def test_every_requirement_has_a_floor_that_is_run():
    names = re.findall(r"^[\w.\[\]-]+", (ROOT / "requirements.txt").read_text(), re.MULTILINE)
    assert set(names) <= set(FLOORS)
    assert PINNED.items() <= FLOORS.items()


@pytest.mark.install
def test_python_3_10_with_every_library_at_its_floor(workspace):
    floors = workspace("3.10")
    pins = " ".join(f"'{name}=={version}'" for name, version in FLOORS.items() if name not in PINNED)
    floors.run(f"pip install {pins} pytest hypothesis src/hetpr_ros/")
    floors.map_and_locate(METHODS)
    floors.run(f"python -c '{VIEWING}'")
    floors.run("pytest -q " + " ".join(f"src/hetpr_ros/test/{name}" for name in AT_THE_FLOORS))


@pytest.mark.install
def test_the_readme_on_ubuntu_22_04(workspace):
    humble = workspace("3.10")
    humble.follow_the_readme(UBUNTU_22)
    humble.map_and_locate(METHODS[:1])


@pytest.mark.install
def test_the_readme_on_ubuntu_24_04_with_a_symlink_install_that_is_compiled_ahead(workspace):
    jazzy = workspace("3.12")
    jazzy.follow_the_readme(UBUNTU_24, "--symlink-install")
    minor = int(jazzy.run("python -c 'import numba; print(numba.version_info.minor)'"))
    assert f",<0.{minor + 1}\n" in DECLARED, "Numba's cap admits a release that is not tested"
    assert "compiling" in jazzy.run("install/hetpr_ros/lib/hetpr_ros/hetpr compile")
    assert "compiling" not in jazzy.map_and_locate(METHODS)
