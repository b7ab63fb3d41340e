"""The launch file under upstream's launch. The node is replaced by its own reading of its parameters."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from hetpr_ros.node_options import Options
from hetpr_ros.settings import Settings

pytest.importorskip("ros2launch", reason="launch and launch_ros come only with a ROS 2 installation")
from hetpr_ros.ros.player import keep_on_this_machine

OURS = Path(__file__).parents[1] / "launch" / "recognize.launch.py"
RECOGNIZER = f"""#!{sys.executable}
import json, os, rclpy
from hetpr_ros.ros.parameters import read_parameters
rclpy.init()
node = rclpy.create_node("recognizer", automatically_declare_parameters_from_overrides=True)
options, settings = read_parameters(node)
own = dict(name=node.get_fully_qualified_name(), use_sim_time=node.get_parameter("use_sim_time").value)
json.dump(options.flat() | settings.flat() | own, open(os.environ["HEARD"], "w"))
"""
PARENT = """
import json, os
from launch import LaunchDescription
from launch.actions import *
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch_ros.actions import PushRosNamespace, SetParameter

NAV2 = dict(map="grid.yaml", params_file="nav2_params.yaml", use_sim_time="true", namespace="", rviz="true")
nav2 = [DeclareLaunchArgument(name, default_value=value) for name, value in NAV2.items()]
def ours(**arguments):
    source = PythonLaunchDescriptionSource({ours!r})
    return IncludeLaunchDescription(source, launch_arguments=arguments.items())
def check(context):
    assert {{name: context.launch_configurations[name] for name in NAV2}} == NAV2
    open(os.environ["HEARD"] + ".parent", "w")
def generate_launch_description():
    return LaunchDescription([{actions}, OpaqueFunction(function=check)])
"""


@pytest.fixture
def launch(tmp_path):
    keep_on_this_machine()
    for path, text in (
        ("share/ament_index/resource_index/packages/hetpr_ros", ""),
        ("lib/hetpr_ros/recognizer", RECOGNIZER),
    ):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
        (tmp_path / path).chmod(0o755)
    prefixes = os.pathsep.join([str(tmp_path), os.environ.get("AMENT_PREFIX_PATH", sys.prefix)])
    environment = os.environ | {
        "AMENT_PREFIX_PATH": prefixes,
        "HEARD": str(tmp_path / "heard"),
        "ROS_HOME": str(tmp_path),
    }

    def run(*arguments, parent=""):
        (file := tmp_path / "parent.launch.py").write_text(PARENT.format(ours=str(OURS), actions=parent))
        command = [sys.executable, "-c", "from ros2cli.cli import main; raise SystemExit(main())", "launch"]
        subprocess.run(
            [*command, file if parent else OURS, *arguments], env=environment, check=True, timeout=300
        )
        assert (tmp_path / "heard.parent").exists() == bool(parent)
        return json.loads((tmp_path / "heard").read_text())

    return run


def test_every_parameter_can_be_given_on_the_launch_line(launch):
    def other(value):
        return not value if isinstance(value, bool) else value if isinstance(value, str) else value or 1

    wanted = {name: other(value) for name, value in (Options().flat() | Settings().flat()).items()}
    wanted |= {name: -1.5 for name in wanted if name.startswith("body.min")}
    wanted |= {
        "rate": 10,
        "map_frame": "site",
        "map": "12",
        "topic": "/a,/b",
        "near": "[1, 2.5]",
        "initialpose": "",
    }
    wanted |= {"method": "ring_pp", "transform_tolerance": 1e-05, "verify": True, "use_sim_time": True}
    heard = launch(*(f"{name}:={value if value != '' else repr('')}" for name, value in wanted.items()))
    assert heard == wanted | {"name": "/recognizer"}


@pytest.mark.parametrize("order", ["{}, *nav2", "*nav2, {}"])
def test_nav2s_arguments_and_ours_each_keep_their_values(launch, order):
    heard = launch(
        parent=order.format("ours(map='site.hetpr', params_file='nav2.yaml', use_sim_time='false')")
    )
    assert (heard["map"], heard["watch"], heard["use_sim_time"]) == ("site.hetpr", "amcl_pose", False)


@pytest.mark.parametrize("order", ["{}, *nav2", "*nav2, {}"])
def test_of_nav2s_arguments_only_the_clock_is_inherited(launch, order):
    heard = launch("method:=std", parent=order.format("ours()"))
    assert (Path(heard["map"]).name, heard["method"]) == ("map.hetpr", "std")
    assert heard["use_sim_time"] == order.startswith("*nav2")


def test_arguments_beat_the_file_after_a_parent_has_set_parameters(launch):
    heard = launch(
        parent="*nav2, PushRosNamespace('robot'), SetParameter('use_sim_time', True), "
        "SetParameter('wheel_base', 2.7), SetParameter('model', 'x'), SetParameter('base_frame_id', 'x'), "
        "ours(params_file='nav2.yaml', base_frame='chassis')"
    )
    assert (heard["name"], heard["base_frame"], heard["planar"]) == ("/robot/recognizer", "chassis", True)
