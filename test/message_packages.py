"""Generates Livox's message package, as a user's workspace would hold it."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from hetpr_ros.simulation.recording import LIVOX_DEFINITIONS

PACKAGE = "livox_ros_driver2"
MANIFEST = f"""<package format="3">
  <name>{PACKAGE}</name><version>0.0.0</version><description>Livox messages</description>
  <maintainer email="maintainers@hetpr-ros.example">tests</maintainer><license>Apache-2.0</license>
  <depend>std_msgs</depend><member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>"""
CMAKE = f"""cmake_minimum_required(VERSION 3.16)
project({PACKAGE})
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)
rosidl_generate_interfaces({PACKAGE} msg/CustomPoint.msg msg/CustomMsg.msg DEPENDENCIES std_msgs)
ament_package()
"""


def build_livox_messages(workspace):
    """Build the package, and return the script that puts it on a shell's paths."""
    source = workspace / "src" / PACKAGE
    (source / "msg").mkdir(parents=True)
    (source / "package.xml").write_text(MANIFEST)
    (source / "CMakeLists.txt").write_text(CMAKE)
    for name, text in LIVOX_DEFINITIONS.items():
        (source / "msg" / f"{name}.msg").write_text(text)
    environment = dict(os.environ, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if (Path(sys.prefix) / "share" / "ament_cmake").is_dir():
        _point_wheels_at_this_python()
        environment |= {"AMENT_PREFIX_PATH": sys.prefix, "CMAKE_PREFIX_PATH": sys.prefix}
    command = [sys.executable, "-m", "colcon", "build", "--cmake-args", "-DBUILD_TESTING=OFF"]
    done = subprocess.run(
        command, cwd=workspace, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return workspace / "install" / "local_setup.bash"


def _point_wheels_at_this_python():
    """The ROS wheels' CMake files name the Python of the machine that built them."""
    builder = r"/[\w/.-]*cp3\d+-cp3\d+"
    for file in Path(sys.prefix).glob("share/*/cmake/*.cmake"):
        text = file.read_text()
        mended = re.sub(builder + r"/include/python3\.\d+", sysconfig.get_path("include"), text)
        if (mended := re.sub(builder, sys.prefix, mended)) != text:
            file.write_text(mended)
