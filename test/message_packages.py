"""Generates the message packages that the ROS wheels lack, as a user's workspace would hold them."""

import ctypes
import importlib
import os
import re
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from hetpr_ros.simulation.recording import LIVOX_DEFINITIONS

PACKAGES = {
    "livox_ros_driver2": ("std_msgs", LIVOX_DEFINITIONS),
    "tf2_msgs": ("geometry_msgs", {"TFMessage": "geometry_msgs/TransformStamped[] transforms\n"}),
}
MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version><description>Messages</description>
  <maintainer email="maintainers@hetpr-ros.example">tests</maintainer><license>Apache-2.0</license>
  <depend>{needs}</depend><member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>"""
CMAKE = """cmake_minimum_required(VERSION 3.16)
project({name})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package({needs} REQUIRED)
rosidl_generate_interfaces({name} {files} DEPENDENCIES {needs})
ament_package()
"""


def provide_messages(workspace):
    """Build what is missing, and make it available to this process and to those that it starts."""
    missing = [name for name in PACKAGES if not importlib.util.find_spec(name)]
    if not missing:
        return
    prefix = _build(workspace, missing)
    (modules,) = {path.parents[1] for path in prefix.rglob(f"{missing[0]}/__init__.py")}
    sys.path.append(str(modules))
    for variable, folder in (("PYTHONPATH", modules), ("LD_LIBRARY_PATH", prefix / "lib")):
        os.environ[variable] = os.pathsep.join(filter(None, [os.environ.get(variable), str(folder)]))
    # This process read its library path at start-up. A few rounds load the libraries in their own order.
    for library in [*prefix.glob("lib/*.so")] * 4:
        with suppress(OSError):
            ctypes.CDLL(str(library))


def _build(workspace, names):
    for name in names:
        (needs, definitions), source = PACKAGES[name], workspace / "src" / name
        (source / "msg").mkdir(parents=True)
        files = " ".join(f"msg/{message}.msg" for message in definitions)
        (source / "package.xml").write_text(MANIFEST.format(name=name, needs=needs))
        (source / "CMakeLists.txt").write_text(CMAKE.format(name=name, needs=needs, files=files))
        for message, text in definitions.items():
            (source / "msg" / f"{message}.msg").write_text(text)
    environment = dict(os.environ, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if (Path(sys.prefix) / "share" / "ament_cmake").is_dir():
        _point_wheels_at_this_python()
        environment |= {"AMENT_PREFIX_PATH": sys.prefix, "CMAKE_PREFIX_PATH": sys.prefix}
    command = [
        sys.executable,
        "-m",
        "colcon",
        "build",
        "--merge-install",
        "--cmake-args",
        "-DBUILD_TESTING=OFF",
    ]
    done = subprocess.run(
        command, cwd=workspace, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return workspace / "install"


def _point_wheels_at_this_python():
    """The ROS wheels' CMake files name the Python of the machine that built them."""
    builder = r"/[\w/.-]*cp3\d+-cp3\d+"
    for file in Path(sys.prefix).glob("share/*/cmake/*.cmake"):
        text = file.read_text()
        mended = re.sub(builder + r"/include/python3\.\d+", sysconfig.get_path("include"), text)
        if (mended := re.sub(builder, sys.prefix, mended)) != text:
            file.write_text(mended)
